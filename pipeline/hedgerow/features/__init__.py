"""Turns the data's columns into the features that a Forest reads, minding names, types, nulls and categories."""
