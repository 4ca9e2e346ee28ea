"""What a snapshot computes: pure functions of probes and fitted tensors."""
