"""The `hedgerow` command: its commands, how they look, the demo and drafts."""
