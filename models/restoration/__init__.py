"""The restoration methods and the engine that runs them."""
