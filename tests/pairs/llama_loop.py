"""A small Llama, trained in a plain loop on rows that are padded on the left."""

import argparse

import torch
from transformers import LlamaConfig, LlamaForCausalLM

parser = argparse.ArgumentParser()
parser.add_argument("--attention", default="eager")
parser.add_argument("--micro-batches", type=int, default=1)
args = parser.parse_args()

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=128,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    pad_token_id=0,
    attn_implementation=args.attention,
)
model = LlamaForCausalLM(config)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

for step in range(5):
    mask = torch.arange(16) >= torch.randint(0, 10, (8, 1))
    tokens = torch.randint(1, 128, (8, 16)) * mask
    # The first real token of a row is not predicted, since only padding comes before it.
    labels = tokens.masked_fill(mask.cumsum(1) < 2, -100)
    total = 0.0
    for rows in torch.arange(8).chunk(args.micro_batches):
        output = model(tokens[rows], attention_mask=mask[rows].long(), labels=labels[rows])
        loss = output.loss / args.micro_batches
        loss.backward()
        total += loss.item()
    optimizer.step()
    optimizer.zero_grad()
    print(step, total)
