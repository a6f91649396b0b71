"""Images, stacks, videos and folders of them. Frames are grey or RGB, as uint8, uint16 or float32."""

from uncomb.app.storage.images.file import ImageFile, ImageFileError
from uncomb.app.storage.images.metadata import (
    ImageMetadata,
    ImageSeries,
    NotedFrame,
    Notes,
    PixelSize,
    StackKey,
)
from uncomb.app.storage.images.readers import IMAGE_SUFFIXES, VIDEO_SUFFIXES, open_file, stem_of
from uncomb.app.storage.images.sequence import (
    Sequence,
    list_images,
    list_inputs,
    natural_order,
    open_sequence,
    read_image,
    read_mean,
)
from uncomb.app.storage.images.writing import write_ome_tiff, write_tiff

__all__ = [
    "IMAGE_SUFFIXES",
    "VIDEO_SUFFIXES",
    "ImageFile",
    "ImageFileError",
    "ImageMetadata",
    "ImageSeries",
    "NotedFrame",
    "Notes",
    "PixelSize",
    "Sequence",
    "StackKey",
    "list_images",
    "list_inputs",
    "natural_order",
    "open_file",
    "open_sequence",
    "read_image",
    "read_mean",
    "stem_of",
    "write_ome_tiff",
    "write_tiff",
]
