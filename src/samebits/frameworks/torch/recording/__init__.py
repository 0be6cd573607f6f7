"""Records what a PyTorch program does: its operations, its steps and the values that it reads."""
