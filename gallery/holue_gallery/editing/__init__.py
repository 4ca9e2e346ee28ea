"""Turns a change of contents into the next snapshot, by a whole fit or an increment."""
