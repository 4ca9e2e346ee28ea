"""How much of an item is scored. Only rules see the rest, and it gets the reason `too_long`."""

MAX_CHARACTERS = 32_000
MAX_TEXTS = 64
