"""Decoded images to a model's input."""
