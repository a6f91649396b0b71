"""What a driver raises. Vendors' own exceptions never leave their driver."""

from uncomb.models.errors import UncombError


class DeviceError(UncombError):
    """A camera or light that failed or refused."""


class DeviceMissingError(DeviceError):
    """A device that was not found, or was unplugged."""


class DeviceBusyError(DeviceError):
    """A device that another program holds."""


class DriverUnavailableError(DeviceError):
    """The vendor's library is missing or broken."""
