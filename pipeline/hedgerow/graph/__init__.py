"""The Dask plan: one task for each partition, then one for each bucket of the exchange."""
