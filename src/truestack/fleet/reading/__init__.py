"""From the files of a place to a profile, the sides of a comparison, or a page."""
