"""Text before it meets a model: reading it from files, and undoing disguises."""
