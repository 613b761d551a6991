"""The estimators and functions that choose a penalty or a degree by cross-validation."""
