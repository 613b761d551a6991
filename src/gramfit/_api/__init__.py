"""The public functions and values that need no scikit-learn."""
