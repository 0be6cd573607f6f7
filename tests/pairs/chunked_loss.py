"""A small GPT-2 with dropout. To save memory it recomputes its blocks, and its loss in chunks."""

import sys

import torch
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=200, n_positions=32, n_embd=32, n_layer=2, n_head=2))
frugal = "--save-memory" in sys.argv
if frugal:
    model.gradient_checkpointing_enable()


def summed_loss(states, targets):
    return cross_entropy(model.lm_head(states).flatten(0, 1), targets.flatten(), reduction="sum")


def chunked_loss(tokens):
    states, targets = model.transformer(tokens).last_hidden_state[:, :-1], tokens[:, 1:]
    chunks = zip(states.chunk(3, 1), targets.chunk(3, 1), strict=True)
    total = sum(checkpoint(summed_loss, *chunk, use_reentrant=False) for chunk in chunks)
    return total / targets.numel()


optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
for step in range(5):
    tokens = torch.randint(200, (4, 25))
    loss = chunked_loss(tokens) if frugal else model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(step, loss.item())
