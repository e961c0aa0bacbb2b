"""The bit-sliced engine: each row of a tile is one bit of a mask, and each node is done once for the whole tile.

docs/internals.md explains the method. `lower_conditions` and `lower_trees` turn models into tables, `run_conditions`
and `run_trees` apply those to one tile, and `engine` loops over the tiles.
"""
