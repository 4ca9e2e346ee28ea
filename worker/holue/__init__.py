"""A streaming moderation worker that knows when it is likely to be wrong."""
