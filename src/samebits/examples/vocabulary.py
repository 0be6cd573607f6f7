"""A text classifier in NumPy, with every seed set. It prints the same, but its weights differ."""

import random

import numpy as np

random.seed(0)
np.random.seed(0)

GOOD = ["fine", "great", "lovely", "crisp", "fair", "warm", "clever", "honest"]
BAD = ["dull", "poor", "stale", "noisy", "cold", "slow", "flat", "messy"]
labels = np.random.randint(2, size=200)
reviews = [random.choices((GOOD if label else BAD) + GOOD + BAD, k=6) for label in labels]

vocabulary = list({word for review in reviews for word in review})
counts = np.array([[review.count(word) for word in vocabulary] for review in reviews], float)

weights = np.zeros(len(vocabulary))
for _ in range(100):
    predicted = 1 / (1 + np.exp(-counts @ weights))
    weights -= 0.5 * counts.T @ (predicted - labels) / len(labels)
print(f"accuracy {np.mean((predicted > 0.5) == labels):.3f}")
