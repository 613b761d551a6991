"""A fit for each group or window."""
