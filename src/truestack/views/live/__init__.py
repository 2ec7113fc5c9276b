"""The live table of `top`."""
