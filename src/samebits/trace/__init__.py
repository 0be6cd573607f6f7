"""The trace format, described in docs/trace-format.md.

What writes a trace loads inside the user's process, so it imports neither NumPy nor msgspec.
"""
