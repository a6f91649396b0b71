"""The forward model: specimens, a bundle and a sensor."""
