"""What runs beside the deciding loop: the one runner, and consumers that need nothing above it."""
