"""What `--async` and `--allocations` tell from inside Node, and what that adds to a window."""
