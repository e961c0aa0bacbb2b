"""A job: its YAML, the checks before it starts, the run, its gates and its report."""
