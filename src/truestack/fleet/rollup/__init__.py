"""Compacts a day's windows into a batch of tables, with DuckDB or with Spark."""
