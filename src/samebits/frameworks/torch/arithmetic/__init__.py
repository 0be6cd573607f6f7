"""Arithmetic with the same bits on every processor. docs/arithmetic.md defines it."""

VERSION = 1  # users store hashes, so a change to any result needs a new one
is_on = False
