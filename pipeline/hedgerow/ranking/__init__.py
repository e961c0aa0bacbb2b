"""One batch at a time, Arrow in and out: several models, the score expression and the top k."""
