"""The trace format, described in docs/trace-format.md.

Only `reader` may import third-party packages: the rest loads inside the user's process.
"""
