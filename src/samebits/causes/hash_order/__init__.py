"""The order of a set, or the value of `hash()`."""
