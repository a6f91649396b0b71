"""The value under the cursor, a line profile and a region's statistics, for any image view."""

from uncomb.app.ui.widgets.instruments.tray import Instruments

__all__ = ["Instruments"]
