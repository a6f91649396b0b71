"""A whole rig in software: a specimen, a bundle, two cameras and an LED."""
