"""A generator with no seed, a late seed, or entropy from the system."""

from samebits.causes.sources import KnownSource

CAUSE = "unseeded-rng"
GLOBAL = "the global generator of "  # and then the package


def reseeding(name: str, seeder: str) -> KnownSource:
    """Describe a call that reseeds from the system, where `seeder` would take a number."""
    return KnownSource(
        name,
        "this line reseeds a generator from the system, which undoes any earlier seed",
        f"remove the call, or write `{seeder}(n)` with a fixed number",
    )
