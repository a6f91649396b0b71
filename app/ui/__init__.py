"""The window. No other package uses Qt."""
