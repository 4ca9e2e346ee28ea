"""From items to decisions, against the current snapshot of each gallery."""
