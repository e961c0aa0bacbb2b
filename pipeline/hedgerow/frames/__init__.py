"""`Model` and `Ranker`: scoring pandas, Arrow, Polars and Dask frames in a notebook."""
