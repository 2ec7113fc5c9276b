"""Tools for any JIT's dump (check, dump and inject), and the machine's doctor."""
