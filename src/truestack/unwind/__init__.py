"""The code map, unwinding rules and the stack walk."""
