"""What an operator sees of a running process: metrics, probes and logs."""
