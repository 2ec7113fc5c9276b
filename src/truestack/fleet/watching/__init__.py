"""`truestack watch`: from a recording's windows to their destinations, whatever is down or full."""
