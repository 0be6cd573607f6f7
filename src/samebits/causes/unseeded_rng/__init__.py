"""A generator with no seed, a late seed, or entropy from the system."""
