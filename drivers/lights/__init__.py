"""LED controllers, and the guard through which the app reaches them."""
