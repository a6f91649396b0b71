"""Benchmarks that need no window and no camera."""
