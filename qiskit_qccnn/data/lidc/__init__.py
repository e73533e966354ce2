"""LIDC-IDRI's scans and annotations, from which ``prepare`` cuts a dataset."""
