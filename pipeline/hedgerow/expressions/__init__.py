"""The language of `derive`, `filter` and `score`."""
