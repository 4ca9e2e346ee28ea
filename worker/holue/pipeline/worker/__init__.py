"""The worker: its loop, the records that pass through it, and the review budget."""
