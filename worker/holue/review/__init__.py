"""Human review: the queue, verdicts, what galleries learn from them, and the budget."""
