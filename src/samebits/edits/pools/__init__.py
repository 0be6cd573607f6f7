"""Where a program hands tasks to pools and threads, and how to pass each a value of its own."""
