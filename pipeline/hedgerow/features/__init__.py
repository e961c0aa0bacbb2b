"""From columns to what a Forest tests: names, types, nulls and categories."""
