"""Texts in, backbone vectors out. Imports without Kafka, Redis or pydantic."""

DEFAULT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
