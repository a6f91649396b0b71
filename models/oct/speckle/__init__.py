"""Training the speckle network, on simulated speckle and on pairs of neighbouring B-scans."""
