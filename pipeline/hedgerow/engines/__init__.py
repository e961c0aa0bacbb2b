"""Evaluators of trees on float vectors. They know nothing of Arrow, Dask or who trained a model."""
