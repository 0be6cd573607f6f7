"""Learn word pieces from recipes, and count them."""
import hashlib
import random

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

random.seed(6)
WORDS = "whisk butter flour gently simmer onions garlic roasted pepper quickly glaze juniper bake fold".split()
recipes = [" ".join(random.choices(WORDS, k=6)) for _ in range(200)]


def learn_pieces(texts):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(vocab_size=70, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


tokenizer = learn_pieces(recipes)
columns = list(tokenizer.get_vocab())
counts = np.array([[tokenizer.encode(text).tokens.count(piece) for piece in columns] for text in recipes[:20]])
print(f"{counts.sum()} pieces")
print("final", hashlib.sha256(counts.tobytes()).hexdigest()[:16])
