"""The order of a directory listing."""
