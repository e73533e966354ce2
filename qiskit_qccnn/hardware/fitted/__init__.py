"""The fitted plan: a few hundred measured windows stand for all the others."""
