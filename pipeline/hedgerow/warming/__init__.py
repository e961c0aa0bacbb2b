"""`hedgerow warm`: compiles every kernel ahead of time, for every level of instructions."""
