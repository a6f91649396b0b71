"""Scanners' files, packed field by field from the formats' layouts. The patient is made up."""

import struct

import numpy as np
import PIL.Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

SCALE_MM = (0.0114, 0.0039, 0.12)
"""A pixel's width and height, and the step between B-scans."""
PATIENT_ID, FAMILY_NAME = "H-0042", "Testé"


def write_vol(path, scans, pattern=3):
    """`scans` are as displayed, in 0..1."""
    count, height, width = scans.shape
    across, down, step = SCALE_MM
    header = struct.pack(
        "<12s3i3d2i2d", b"HSF-OCT-103", width, count, height, across, step, down, 8, 8, 0.01, 0.01
    )
    header += struct.pack("<id4sq2i", 30, 0, b"OS", 132_000_000_000_000_000, pattern, 512)
    header += struct.pack("<16s16si24sd", b"1", b"", 7, PATIENT_ID.encode(), 25681)
    body = b"".join(bytes(512) + (scan.astype("<f4") ** 4).tobytes() for scan in scans)
    path.write_bytes(header.ljust(2048, b"\0") + bytes(64) + body)
    return path


def write_e2e(path, volumes):
    """`volumes` holds each series' scans and its eye. The file lists the slices last first."""
    patient = struct.pack("<31s66sI1s25s", b"Zoe", FAMILY_NAME.encode("latin1"), 0, b"F", PATIENT_ID.encode())
    items = [((1, -1, -1, -1), 9, patient)]
    for series, (scans, eye) in enumerate(volumes):
        count, height, width = scans.shape
        items.append(((1, 1, series, -1), 11, bytes(14) + eye.encode()))
        for index in reversed(range(count)):
            place = (-10, 0.4 * index, 10, 0.4 * index)
            meta = struct.pack(
                "<3I4fI2f20x4I", 0, height, width, *place, 0, 0, SCALE_MM[1], width, count, index, 3
            )
            # With a zero mantissa, a pixel is 2 to the power of its top six bits less 63.
            pixels = (np.rint(63 + 4 * np.log2(scans[index])).astype("<u2") << 10).tobytes()
            image = struct.pack("<5I", len(pixels), 35652097, height * width, height, width) + pixels
            ids = (1, 1, series, 2 * index)
            items += [(ids, 10004, meta.ljust(428, b"\0")), (ids, 0x40000000, image)]
    start, listing, body = 36 + 52 + 52 + 44 * len(items), b"", b""
    for ids, kind, item in items:
        listing += struct.pack("<4I4i2H2I", 0, start + len(body), len(item), 0, *ids, 0, 0, kind, 0)
        body += struct.pack("<12s5I4i2H2I", b"MDbData", 0, 0, 0, len(item), 0, *ids, 0, 0, kind, 0) + item
    headers = [struct.pack("<12sI20x4I", name, 100, len(items), 88, 0, 0) for name in (b"MDbMDir", b"MDbDir")]
    path.write_bytes(struct.pack("<12sI20x", b"CMDb", 100) + b"".join(headers) + listing + body)
    return path


def write_xml(folder, scans):
    """`scans` are uint8. The images' names sort against their order, and the XML is in Windows' encoding."""
    folder.mkdir()
    across, down, step = SCALE_MM
    PIL.Image.fromarray(np.zeros((8, 8), np.uint8)).save(folder / "fundus.tif")
    images = "<Image><ImageType><Type>LOCALIZER</Type></ImageType>"
    images += "<ImageData><ExamURL>file:///C:\\out\\fundus.tif</ExamURL></ImageData></Image>"
    for index, scan in enumerate(scans):
        name, y = f"A{99 - index}.tif", f"<Y>{index * step}</Y>"
        PIL.Image.fromarray(np.dstack([scan] * 3)).save(folder / name)
        images += f"""<Image><ImageType><Type>OCT</Type></ImageType><OphthalmicAcquisitionContext>
            <ScaleX>{across}</ScaleX><ScaleY>{down}</ScaleY>
            <Start><Coord><X>1</X>{y}</Coord></Start><End><Coord><X>7</X>{y}</Coord></End>
            </OphthalmicAcquisitionContext><ImageData><ExamURL>file:///C:\\out\\{name}</ExamURL></ImageData></Image>"""
    text = f"""<HEDX><BODY><Patient><PatientID>{PATIENT_ID}</PatientID><LastName>{FAMILY_NAME}</LastName>
        <Birthdate><Date><Year>1970</Year><Month>4</Month><Day>23</Day></Date></Birthdate>
        <Study><Series><Laterality>L</Laterality>{images}</Series></Study></Patient></BODY></HEDX>"""
    (folder / "export.xml").write_bytes(text.encode("cp1252"))
    return folder / "export.xml"


def _item(**elements):
    item = Dataset()
    item.update(elements)
    return item


def write_opt(path, scans):
    """`scans` are uint8. The slices are thinner than the step between them, which only their places give."""
    across, down, step = SCALE_MM
    data = _item(SpecificCharacterSet="ISO_IR 100", PatientName=f"{FAMILY_NAME}^Zoë", PatientID=PATIENT_ID)
    data.PatientBirthDate, data.StudyDate, data.AcquisitionDateTime = "19700423", "20190418", "20190418101500"
    data.SOPClassUID, data.Modality, data.ImageLaterality = uid.OphthalmicTomographyImageStorage, "OPT", "L"
    for name in ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID"):
        setattr(data, name, uid.generate_uid(None))
    measures = _item(PixelSpacing=[down, across], SliceThickness=0.014)
    orientation = _item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    orientation.private_block(0x0011, "Scanner", create=True).add_new(1, "LO", PATIENT_ID)
    data.SharedFunctionalGroupsSequence = [
        _item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])
    ]
    data.PerFrameFunctionalGroupsSequence = [
        _item(PlanePositionSequence=[_item(ImagePositionPatient=[0, 0, round(index * step, 4)])])
        for index in range(len(scans))
    ]
    data.file_meta = FileMetaDataset()
    data.set_pixel_data(scans, "MONOCHROME2", 8)
    data.save_as(path, enforce_file_format=True)
    return path
