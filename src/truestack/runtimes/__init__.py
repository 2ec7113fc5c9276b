"""All that is particular to one runtime: its flags, files and frames."""
