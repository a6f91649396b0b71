"""Every light driver's settings. Rig files, discovery and the Rig page all read this one list."""

from uncomb.drivers.lights.base_settings import ManualSettings as ManualSettings
from uncomb.drivers.lights.base_settings import SimulatedSettings as SimulatedSettings
from uncomb.drivers.lights.coolled import CoolLedSettings
from uncomb.drivers.lights.dc2200 import Dc2200Settings
from uncomb.drivers.lights.dc4100 import Dc4100Settings
from uncomb.drivers.lights.generic import SerialSettings
from uncomb.drivers.lights.mightex import MightexSettings

AnyLightSettings = (
    ManualSettings
    | SimulatedSettings
    | Dc2200Settings
    | Dc4100Settings
    | CoolLedSettings
    | MightexSettings
    | SerialSettings
)
