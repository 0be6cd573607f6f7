"""The number of threads."""
