"""The language of `score` and `filter`."""
