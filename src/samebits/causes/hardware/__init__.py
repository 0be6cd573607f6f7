"""The processor's instruction set."""
