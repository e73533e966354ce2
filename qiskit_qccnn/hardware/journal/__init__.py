"""The journal: every job that was or may have been sent, and what it measured."""
