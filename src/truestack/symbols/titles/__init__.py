"""Titles for functions that have no name, from the text around them."""
