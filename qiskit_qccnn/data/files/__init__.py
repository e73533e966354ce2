"""Which files below a dataset's folder are its images."""
