"""Uses each of JAX's hooks once, and prints which."""

import jax

gradient = jax.grad(lambda weight: (weight * weight).sum())(jax.numpy.ones(2))
gradient.tolist()
print("operations", "backward passes", "values read", sep="\n")
