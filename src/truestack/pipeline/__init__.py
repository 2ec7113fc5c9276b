"""From events to a profile."""
