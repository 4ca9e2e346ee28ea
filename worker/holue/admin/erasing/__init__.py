"""Erases users' texts from every store, as jobs that outlast an outage."""

from holue.admin.erasing.eraser import Eraser

__all__ = ["Eraser"]
