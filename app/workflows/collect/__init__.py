"""Collecting registered pairs: the guided start, each region's capture, and its checks."""
