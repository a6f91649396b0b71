"""Snapshots, recordings and the last seconds, saved as clips."""
