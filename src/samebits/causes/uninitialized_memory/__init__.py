"""Memory that is read before it is written."""
