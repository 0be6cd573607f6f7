"""Reduce a table of word counts to a few topics."""
import hashlib

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds as truncated_svd

rng = np.random.default_rng(8)
counts = sparse.csr_array(rng.poisson(0.08, (400, 250)).astype(float))

documents, strengths, words = truncated_svd(counts, k=6)

np.savez("topics.npz", documents=documents, words=words)
print("strengths", np.round(strengths, 3))
print("final", hashlib.sha256(documents.tobytes()).hexdigest()[:16])
