"""Builds what a release holds, into dist/. It publishes nothing."""
