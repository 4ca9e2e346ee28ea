"""Fits a model to examples and a background, and calibrates it out of fold."""
