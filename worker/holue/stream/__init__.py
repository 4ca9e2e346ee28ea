"""The worker: its loop, its two transports, and the records that pass through them."""
