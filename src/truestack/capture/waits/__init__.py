"""Watches from outside what threads do while they are not on a CPU, and how event loops turn."""
