"""The decisions that matter, kept in SQL for search, statements and reports."""
