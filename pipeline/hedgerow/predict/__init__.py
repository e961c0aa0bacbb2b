"""Models as a user names them: loading one, applying its keys, and turning its sums into predictions."""
