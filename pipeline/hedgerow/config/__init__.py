"""Job and training files: YAML, parameters and every schema."""
