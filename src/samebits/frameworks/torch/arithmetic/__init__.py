"""Arithmetic with the same bits on every processor. docs/arithmetic.md defines it."""
