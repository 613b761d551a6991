"""Whole fits, from rows to a result: the route, the passes that accuracy calls for, and the solve."""
