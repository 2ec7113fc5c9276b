"""What the text of a regular expression says about its running time."""
