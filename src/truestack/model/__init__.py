"""The types that the other packages exchange."""
