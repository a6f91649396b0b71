"""Restoring the newest frame, for as long as someone is looking."""
