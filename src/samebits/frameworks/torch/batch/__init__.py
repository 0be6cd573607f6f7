"""Finds what makes a sample's result depend on its batch, and offers a mode that removes it."""
