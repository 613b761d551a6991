"""Cross-validation: folds, paths of penalties and leave-one-out."""
