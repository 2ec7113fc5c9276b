"""Turns the recordings of other profilers into profiles."""
