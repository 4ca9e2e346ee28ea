"""Galleries in Redis and in files: keys, manifests, snapshots and exports."""
