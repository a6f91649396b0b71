from uncomb.app.ui.widgets.notices import UNFINISHED

__all__ = ["UNFINISHED"]
