"""Compares the sizes of two runs' values: how far apart they are, beside what rounding does."""
