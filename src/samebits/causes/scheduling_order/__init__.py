"""The order in which threads, workers or futures finish."""
