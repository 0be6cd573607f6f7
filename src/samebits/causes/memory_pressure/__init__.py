"""An out-of-memory error that the program caught, in one run only."""
