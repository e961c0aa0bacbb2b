"""Parquet: list, check, cut into partitions, read, write and publish."""
