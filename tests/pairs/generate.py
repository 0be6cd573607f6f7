"""Greedy generation with the pretrained DistilGPT2, from prompts that are padded on the left."""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained(NAME)
prompts = ["The ferry to the island leaves at", "Bread needs"]
batch = tokenizer(prompts, padding=True, return_tensors="pt")


@torch.no_grad()
def own_loop(tokens, mask):
    for _ in range(5):
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        if "--count-padding" in sys.argv:
            positions = torch.arange(mask.shape[1]).expand_as(mask)
        logits = model(tokens, attention_mask=mask, position_ids=positions).logits
        tokens = torch.cat([tokens, logits[:, -1:].argmax(-1)], 1)
        mask = torch.cat([mask, mask[:, -1:]], 1)
    return tokens


if "--own-loop" in sys.argv:
    tokens = own_loop(batch.input_ids, batch.attention_mask)
else:
    cache = "--no-cache" not in sys.argv
    tokens = model.generate(**batch, max_new_tokens=5, do_sample=False, use_cache=cache)
print(tokenizer.batch_decode(tokens, skip_special_tokens=True))
