"""Starting or attaching to a target, and sampling it."""
