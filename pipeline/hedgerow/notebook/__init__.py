"""What `Ranker` does with frames in memory and with Dask DataFrames."""
