"""Image files to arrays of values."""
