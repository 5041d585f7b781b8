"""Forwards to `gateway.refusal`, for two fuzz targets."""

from gateway.refusal import Refusal

__all__ = ["Refusal"]
