"""What the hooks of `record --async` tell from inside Node, and what that adds to a window."""
