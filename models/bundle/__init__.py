"""Finding cores, reading them out and following their drift."""
