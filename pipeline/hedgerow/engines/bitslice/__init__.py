"""The bit-sliced engine: each row of a tile is one bit of a mask, and each node is done once for the whole tile.

docs/internals.md explains the method. `lower_conditions` and `lower_trees` turn models into tables, `run_conditions`
and `run_trees` apply those to one tile, and `engine` loops over the tiles. `lower_trees` defines fences, windows and
chains, and `symmetric` recognises the models that need no fences. `run_loads` sums the tables that permutes cannot.

For a grid, `grid_layout` decides how to take it, `fold` plans each user's routes, and `run_folded` or `run_symmetric`
applies those to one tile. `run_grid` loops over the tiles, and `grid_engine` over the users.
"""
