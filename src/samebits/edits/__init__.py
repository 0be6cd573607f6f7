"""Reads the user's source as syntax trees, and makes patches that leave the rest of it as it is.

Nothing here runs in the user's process, and nothing writes a file.
"""
