"""From values at the cores to pixels, with fixed weights. Registration and restoration both build on it."""
