"""`holue serve`: the JSON API, and the console that is built on it."""
