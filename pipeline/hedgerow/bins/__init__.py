"""Turns floats into bytes: the bin that each value falls in."""
