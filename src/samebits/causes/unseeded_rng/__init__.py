"""A generator with no seed, a late seed, or entropy from the system."""

CAUSE = "unseeded-rng"
GLOBAL = "the global generator of "  # and then the package
