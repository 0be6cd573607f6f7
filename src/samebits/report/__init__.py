"""The report, and its forms for a terminal, for JSON and for a notebook."""
