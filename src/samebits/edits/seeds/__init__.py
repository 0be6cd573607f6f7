"""Changes that give a generator a seed, or let the program's own arrive."""
