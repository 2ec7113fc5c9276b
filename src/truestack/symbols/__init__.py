"""Native names and lines, and source maps."""
