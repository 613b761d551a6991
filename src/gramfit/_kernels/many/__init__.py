"""Many small regressions at once: groups and windows."""
