"""How much of an item is read. The rest is ignored, and the item gets the reason `too_long`."""

MAX_CHARACTERS = 32_000
MAX_TEXTS = 64
