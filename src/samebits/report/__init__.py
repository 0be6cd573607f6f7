"""The report and its forms: text, JSON and a page. Nothing here analyses a trace."""
