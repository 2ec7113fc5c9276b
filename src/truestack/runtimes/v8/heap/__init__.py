"""Names V8's frames from the memory of its process, which is only ever read."""
