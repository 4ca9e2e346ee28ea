"""Finds groups of posts that are suddenly common, which nobody has enrolled."""
