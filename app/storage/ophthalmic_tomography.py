"""What DICOM's Ophthalmic Tomography class demands of a derived image, beyond Secondary Capture.

Where it wants a time of acquisition that is withheld or unknown, that of the export stands in.
"""

from copy import deepcopy
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.tag import Tag

from uncomb.app.storage.exports.dicom_parts import coded, item
from uncomb.models.errors import UncombError

_UNKNOWN_FIELDS = (
    "AxialLengthOfTheEye",
    "HorizontalFieldOfView",
    "EmmetropicMagnification",
    "IntraOcularPressure",
    "PupilDilated",
    "RefractiveStateSequence",
    "AcquisitionContextSequence",
    "LightPathFilterTypeStackCodeSequence",
)
"""The class wants these present, and lets them be empty."""
_LOSS_FIELDS = ("LossyImageCompressionRatio", "LossyImageCompressionMethod")
_SCANNER_FIELDS = (
    "DetectorType",
    "IlluminationWaveLength",
    "IlluminationPower",
    "IlluminationBandwidth",
    "DepthSpatialResolution",
    "MaximumDepthDistortion",
    "AlongScanSpatialResolution",
    "MaximumAlongScanDistortion",
    "AcrossScanSpatialResolution",
    "MaximumAcrossScanDistortion",
)


def require_tomography(data: Dataset, header: Dataset, source: Path) -> None:
    """Refuses a result whose source lacks something that the class demands and that must not be guessed."""
    if "ImageLaterality" not in data:
        raise UncombError(
            f"{source} does not say which eye it shows, as this class must: give it with --eye."
        )
    if data.BurnedInAnnotation == "YES":
        raise UncombError(f"{source} has text in its pixels, which this class forbids: use --format dicom.")
    if data.LossyImageCompression == "01" and not all(header.get(name) for name in _LOSS_FIELDS):
        raise UncombError(
            f"{source} does not say how it was compressed, as this class must: use --format dicom."
        )


def describe_tomography(data: Dataset, header: Dataset) -> None:
    """Completes a derived image whose frames are described. `header` is its source's, or empty."""
    data.SOPClassUID, data.ImageType = uid.OphthalmicTomographyImageStorage, ["DERIVED", "PRIMARY"]
    data.ManufacturerModelName, data.DeviceSerialNumber = "Uncomb", "0"
    data.AcquisitionNumber, data.PresentationLUTShape = 1, "IDENTITY"
    data.AcquisitionDateTime = data.get("AcquisitionDateTime") or data.ContentDate + data.ContentTime
    # The class fixes these, even for a file that is no part of a concatenation.
    data.ConcatenationFrameOffsetNumber, data.InConcatenationNumber, data.InConcatenationTotalNumber = 0, 1, 1
    data.AnatomicRegionSequence, data.DetectorType = [coded("81745001", "SCT", "Eye")], "INT"
    data.AcquisitionDeviceTypeCodeSequence = [
        coded("392012008", "SCT", "Optical Coherence Tomography Scanner")
    ]
    data.update(item(**dict.fromkeys(_UNKNOWN_FIELDS)))
    data.update(
        item(
            **{
                name: deepcopy(header.get(name))
                for name in _SCANNER_FIELDS + _LOSS_FIELDS
                if header.get(name)
            }
        )
    )
    shared = data.SharedFunctionalGroupsSequence[0]
    shared.FrameAnatomySequence = [
        item(FrameLaterality=data.ImageLaterality, AnatomicRegionSequence=data.AnatomicRegionSequence)
    ]
    # This class keeps the derivation in a functional group.
    derivation = item(DerivationDescription=data.DerivationDescription)
    derivation.DerivationCodeSequence = [coded("113087", "DCM", "Smoothing")]
    derivation.SourceImageSequence = data.get("SourceImageSequence", [])
    shared.DerivationImageSequence = [derivation]
    for name in ("DerivationDescription", "SourceImageSequence"):
        data.pop(name, None)
    _describe_stack(data)


def _describe_stack(data: Dataset) -> None:
    frames = data.PerFrameFunctionalGroupsSequence
    organisation = item(DimensionOrganizationUID=uid.generate_uid(None))
    index = item(
        DimensionIndexPointer=Tag("InStackPositionNumber"), FunctionalGroupPointer=Tag("FrameContentSequence")
    )
    index.update(organisation)
    data.DimensionOrganizationSequence, data.DimensionIndexSequence = [organisation], [index]
    for place, frame in enumerate(frames, 1):
        frame.FrameContentSequence = [
            item(StackID="1", InStackPositionNumber=place, DimensionIndexValues=place)
        ]
