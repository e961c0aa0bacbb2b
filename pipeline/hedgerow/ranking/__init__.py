"""One batch, from candidates to lists, and what is counted on the way."""
