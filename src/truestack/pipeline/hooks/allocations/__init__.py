"""What `record --allocations` brings from each isolate: allocated and retained bytes."""
