"""Decoded images on disk, for datasets that are too large for memory."""
