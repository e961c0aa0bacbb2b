"""Runs any tasks on threads or on Dask, with retries, resuming and an exchange. It knows nothing of ranking."""
