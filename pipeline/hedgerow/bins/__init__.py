"""Turns feature values into bytes: the bin that a value falls in, or its answers to eight category sets.

`plan` lays out the tables. `search` and `tiles` apply them to thresholds, and `sets` to category sets, a tile of rows
at a time. `packing` gathers the bytes of all features into rows.
"""
