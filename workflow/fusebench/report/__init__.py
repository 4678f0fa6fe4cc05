"""A run as people read it: index.html and summary.md."""
