"""Reads scikit-learn's pipelines, and the classes that wrap a model."""
