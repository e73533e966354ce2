"""Which images belong together, and so must stay in one split."""
