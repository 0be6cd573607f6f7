"""A file that one run leaves and the next reads."""
