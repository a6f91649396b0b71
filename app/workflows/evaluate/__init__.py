"""Evaluating on a dataset, and running the paper's experiments on one."""
