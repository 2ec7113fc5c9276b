"""A user's own SQL over the chosen windows."""
