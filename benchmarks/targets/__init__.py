"""The costs that truestack is held to, each beside its limit."""
