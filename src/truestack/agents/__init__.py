"""What runs inside a profiled program."""
