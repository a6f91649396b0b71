"""Bringing a lab's own folders of pairs into a dataset."""
