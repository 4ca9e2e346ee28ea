"""A batch as one table, and the steps that take it from items to decisions."""
