"""Texts as words, n-grams and shingles, worked out for a whole batch at once."""
