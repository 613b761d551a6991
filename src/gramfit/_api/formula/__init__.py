"""Formulas: formulaic parses them, and their factors become terms that are plain data. Nothing is evaluated."""
