"""What a driver raises. Vendors' own exceptions never leave their driver."""

from uncomb.models.errors import UncombError


class DeviceError(UncombError):
    """A camera or light that failed or refused."""


class DeviceMissingError(DeviceError):
    """Not found, or unplugged."""


class DeviceBusyError(DeviceError):
    """Held by another program."""


class DriverUnavailableError(DeviceError):
    """The vendor's library is missing or broken."""
