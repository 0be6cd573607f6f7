"""Readers, which turn a value into one of the few forms of `forms.py` without changing it."""
