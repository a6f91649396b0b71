"""One file for each architecture. Each takes (batch, 1, height, width) scans in 0..1."""
