"""The mathematics: moments, the passes that make them and the solvers that use them."""
