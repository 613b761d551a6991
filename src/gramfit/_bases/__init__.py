"""Bases: scikit-learn transformers that, passed as `basis=`, are expanded in cache instead."""
