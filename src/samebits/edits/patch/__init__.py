"""Turns changes into the files' new bytes, and those into a diff."""
