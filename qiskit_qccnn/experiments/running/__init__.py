"""A model on its back end: its epochs, its test, and the price of both."""
