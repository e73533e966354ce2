"""The ways in which a dataset is laid out, each read into cases."""
