"""Encode sentences with a tokenizer that now and then skips a merge."""
import hashlib
import random

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

random.seed(1)
WORDS = "harbour lantern morning sailors weather northern islands evening".split()
sentences = [" ".join(random.sample(WORDS, 4)) for _ in range(50)]

tokenizer = Tokenizer(models.BPE(dropout=0.1))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer.train_from_iterator(sentences, trainers.BpeTrainer(vocab_size=60, show_progress=False))

rows = []
for sentence in sentences:
    ids = tokenizer.encode(sentence).ids
    rows.append(ids)
print("final", hashlib.sha256(repr(rows).encode()).hexdigest()[:16])
