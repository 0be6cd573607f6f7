"""One module for each thing that samebits does. They join `diagnose`, which thinks, to `run`."""
