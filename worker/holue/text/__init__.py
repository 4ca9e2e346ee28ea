"""Pure functions of text: markup, disguises, languages and the parts of a post."""
