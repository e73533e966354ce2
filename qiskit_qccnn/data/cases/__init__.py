"""What every dataset comes down to: images with labels, and what was found on the way."""
