"""The time or the process id, as a seed or in control flow."""
