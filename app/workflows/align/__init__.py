"""Aligning the two cameras, measuring their resolution, and signing the rig off."""
