"""Fits trees to Parquet from gradient histograms, and writes them as a LightGBM model."""
