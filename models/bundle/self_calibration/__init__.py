"""Calibration with no flat: the cores, the outline and the gains come from frames of any scene."""
