"""What `truestack watch` costs: CPU, disk, slowdown and memory."""
