"""Files and streams, read a piece at a time."""
