"""Follows accounts, so that author galleries score their recent posts together."""
