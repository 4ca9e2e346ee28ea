"""Texts in, backbone vectors out. Imports without Kafka, Redis or pydantic."""
