"""Arguments and variables that a wrapper chooses anew for each run."""
