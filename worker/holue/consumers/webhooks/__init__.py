"""Delivers decisions to the addresses that an admin has set."""
