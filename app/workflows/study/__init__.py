"""The mean-opinion-score study: making it, rating it and summing it up."""
