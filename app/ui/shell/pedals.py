from uncomb.app.ui.widgets.pedals import DEFAULT_KEYS, Pedals

__all__ = ["DEFAULT_KEYS", "Pedals"]
