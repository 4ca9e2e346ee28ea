"""Human review: the queue, verdicts, and what galleries learn from them."""
