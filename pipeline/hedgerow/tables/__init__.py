"""Parquet tables: listing their files, reading footers, cutting partitions and reading batches."""
