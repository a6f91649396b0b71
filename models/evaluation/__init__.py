"""Scoring methods against the GT, and the experiments of Shao 2019."""
