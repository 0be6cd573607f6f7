"""Ways into a check from other tools: a notebook, and a test under pytest."""
