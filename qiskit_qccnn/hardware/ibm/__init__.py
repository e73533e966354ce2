"""IBM Runtime's client. Nothing outside this folder contacts IBM."""
