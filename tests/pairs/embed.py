"""Sentence embeddings from the pretrained MiniLM, and how alike they are."""

import sys

import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The kettle is on.",
    "Water is being boiled for a pot of tea in the kitchen.",
    "Trains run late in the snow.",
    "A heron stood in the shallows.",
]
padding = {"padding": "max_length", "max_length": 32} if "--pad-to-32" in sys.argv else {}
batch = AutoTokenizer.from_pretrained(NAME)(
    SENTENCES, return_tensors="pt", **(padding or {"padding": True})
)
model = AutoModel.from_pretrained(NAME)
with torch.inference_mode():
    states = model(**batch).last_hidden_state
    weights = batch.attention_mask[..., None]
    embeddings = torch.nn.functional.normalize((states * weights).sum(1) / weights.sum(1))
print((embeddings @ embeddings.T).numpy().round(4))
