"""A basis as plain data: its terms, their slots in a tile, and the map between frames."""
