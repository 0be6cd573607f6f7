"""Marks some of a test's parameters as slow."""

import pytest


def exhaustive(*variants):
    """Return parameters that run only with --exhaustive. A tuple holds one value for each name."""
    values = (variant if isinstance(variant, tuple) else (variant,) for variant in variants)
    return [pytest.param(*each, marks=pytest.mark.exhaustive) for each in values]
