"""Short reports in Markdown, for a pull request or a coding assistant."""
