"""What the adapters of TensorFlow and JAX share, whose values never change and suit NumPy."""
