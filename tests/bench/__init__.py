"""The benchmark: whole processes timed side by side, each figure beside its target."""
