"""The length and the words of a scale bar, on the screen and in exports."""

import math


def scale_bar(screen_per_px: float, um_per_px: float | None, longest: float = 130) -> tuple[float, str]:
    """Returns the screen length and the text of the longest round bar, in pixels if there is no scale."""
    screen_per_unit = screen_per_px / (um_per_px or 1)
    most = longest / screen_per_unit
    decade = 10.0 ** math.floor(math.log10(most))
    units = max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= most)
    if not um_per_px:
        return units * screen_per_unit, f"{units:g} px"
    return units * screen_per_unit, f"{units / 1000:g} mm" if units >= 1000 else f"{units:g} µm"
