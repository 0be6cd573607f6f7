"""The only code that touches the user's files: it protects, restores and lists them.

`hooks` and `preload` run inside the program, and only tell of changes. The rest runs in the check.
"""
