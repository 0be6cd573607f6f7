"""The user's files as syntax trees, and what can be read off them."""
