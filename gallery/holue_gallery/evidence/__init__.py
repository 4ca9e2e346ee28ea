"""The kinds of evidence. Each fits itself to the data, scores probes, and packs itself."""
