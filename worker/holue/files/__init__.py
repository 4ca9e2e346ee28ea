"""Reads the files that users give: tables, examples and TOML."""
