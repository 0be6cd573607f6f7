"""What the adapters of TensorFlow and JAX share.

The arrays of both never change once they are made, and NumPy can read them.
"""
