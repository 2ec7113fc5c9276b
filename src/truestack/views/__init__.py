"""A profile as a terminal, a browser or another tool shows it."""
