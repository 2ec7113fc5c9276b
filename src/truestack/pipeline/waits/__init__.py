"""Makes what the watcher saw into a window's stretches, blocked samples and stalls."""
