"""From the rig file's [light] table to a guarded light."""

from collections.abc import Callable

from uncomb.drivers.errors import DeviceError, DriverUnavailableError
from uncomb.drivers.light import Light
from uncomb.drivers.lights.guard import LightGuard
from uncomb.drivers.lights.manual import ManualLight
from uncomb.drivers.lights.settings import LightSettings
from uncomb.drivers.lights.status import LightStatus


def open_light(
    settings: LightSettings,
    *,
    simulated: Light | None = None,
    on_change: Callable[[LightStatus], object] | None = None,
) -> LightGuard:
    """Returns at once, while the guard connects. `simulated` is the simulator's LED, if the rig has one."""
    return LightGuard(
        make_light(settings, simulated),
        max_percent=settings.max_percent,
        idle_limit_s=settings.idle_limit_s,
        on_change=on_change,
    )


def make_light(settings: LightSettings, simulated: Light | None = None) -> Light:
    """Touches no device. Each driver is imported only when chosen, so a broken library stops no other."""
    try:
        match settings.driver:
            case "manual":
                return ManualLight()
            case "simulated":
                if simulated is None:
                    raise DeviceError('A simulated light needs a simulated camera: use the driver "manual".')
                return simulated
            case "dc2200":
                from uncomb.drivers.lights.dc2200 import Dc2200

                return Dc2200(settings)
            case "dc4100":
                from uncomb.drivers.lights.dc4100 import Dc4100

                return Dc4100(settings)
            case "coolled":
                from uncomb.drivers.lights.coolled import CoolLed

                return CoolLed(settings)
            case "mightex":
                from uncomb.drivers.lights.mightex import Mightex

                return Mightex(settings)
            case "serial":
                from uncomb.drivers.lights.generic import GenericSerial

                return GenericSerial(settings)
    except ImportError as error:
        raise DriverUnavailableError(
            f"The light driver {settings.driver} could not be loaded ({error}): reinstall pyserial."
        ) from error
