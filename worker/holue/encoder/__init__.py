"""Texts in, backbone vectors out. Imports without Kafka, Redis or pydantic."""

from typing import Literal

Arithmetic = Literal["float", "int8"]  # what a backbone multiplies in
Precision = Literal["auto", "float", "int8"]  # the setting that chooses it

DEFAULT_BACKBONE = "english"
