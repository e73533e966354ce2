"""Figures and tables, made from saved results alone."""
