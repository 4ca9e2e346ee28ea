"""Examples in Redis, fitting, and immutable snapshots. Handles vectors; loads no transformer."""
