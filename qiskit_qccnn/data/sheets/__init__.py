"""Label sheets: their columns, and the files that their rows name."""
