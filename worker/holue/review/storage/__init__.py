"""The review queue in Redis. No other folder knows its keys."""
