"""Finding a light's driver by its name, and opening it."""

from collections.abc import Callable
from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from uncomb.drivers.light import Light
from uncomb.drivers.lights.guard import LightGuard
from uncomb.drivers.lights.settings import AnyLightSettings
from uncomb.drivers.lights.status import LightStatus

LIGHT_SETTINGS: dict[str, type[AnyLightSettings]] = {
    model.model_fields["driver"].default: model for model in get_args(AnyLightSettings)
}


def driver_in_any_case(table: object) -> object:
    if isinstance(table, dict) and isinstance(driver := table.get("driver"), str):
        return table | {"driver": driver.strip().lower()}
    return table


LightSettings = Annotated[
    AnyLightSettings, Field(discriminator="driver"), BeforeValidator(driver_in_any_case)
]


def open_light(
    settings: LightSettings,
    *,
    simulated: Light | None = None,
    on_change: Callable[[LightStatus], object] | None = None,
) -> LightGuard:
    """Returns a guarded light at once, while it connects. Close it when done.

    Args:
        settings: A rig file's [light] table.
        simulated: The simulator's LED, if the rig has one.
        on_change: Gets the new status after each change of light, on the light's thread.
    """
    return LightGuard(
        make_light(settings, simulated),
        max_percent=settings.max_percent,
        idle_limit_s=settings.idle_limit_s,
        on_change=on_change,
        channel=str(settings.channel) if hasattr(settings, "channel") else None,
    )


def make_light(settings: LightSettings, simulated: Light | None = None) -> Light:
    """Builds the driver that `settings` names, without touching the device."""
    return simulated if simulated and settings.driver == "simulated" else settings.make()


def with_channel(settings: LightSettings, channel: str | None) -> LightSettings:
    """Returns the settings of a light that has channels, with another, named as in `LightStatus`."""
    return settings.model_validate(dict(settings) | {"channel": channel})
