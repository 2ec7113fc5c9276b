"""From a window to the bytes of its files. It runs in the watcher, so it loads no engine."""
