"""The JSON API. The console's pages call these same functions."""
