"""Saves one call of an operation as a script that needs only PyTorch."""
