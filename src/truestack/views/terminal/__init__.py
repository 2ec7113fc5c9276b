"""Reports for a terminal or a pipe."""
