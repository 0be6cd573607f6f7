"""Looks at plain Python: the values that a program holds, and the lines that make them."""
