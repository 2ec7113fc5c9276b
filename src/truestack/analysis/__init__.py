"""Questions asked of a profile: totals, trees, lines, deopt costs, differences."""
