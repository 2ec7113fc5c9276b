"""The linter for jitdumps."""
