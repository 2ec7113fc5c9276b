"""HotSpot: by our agent where we start it, and otherwise by its perf map."""
