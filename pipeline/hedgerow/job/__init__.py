"""A whole job: the checks before it starts, its tasks, its report, `explain` and `partition`."""
