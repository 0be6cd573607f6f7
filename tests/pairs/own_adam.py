"""A small BERT classifier, trained with PyTorch's AdamW or with one that is written out."""

import argparse

import torch
from transformers import BertConfig, BertForSequenceClassification

parser = argparse.ArgumentParser()
parser.add_argument("--optimizer", choices=["torch", "own", "folded"], default="torch")
args = parser.parse_args()


class OwnAdamW(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for p in group["params"]:
            state = self.state[p]
            count = state["count"] = state.get("count", 0) + 1
            mean = state["mean"] = 0.9 * state.get("mean", 0) + 0.1 * p.grad
            square = state["square"] = 0.999 * state.get("square", 0) + 0.001 * p.grad**2
            first, second = 1 - 0.9**count, 1 - 0.999**count
            if args.optimizer == "folded":
                direction = mean * (second**0.5 / first) / (square.sqrt() + 1e-8)
            else:
                direction = (mean / first) / ((square / second).sqrt() + 1e-8)
            p -= group["lr"] * (direction + 0.01 * p)


torch.manual_seed(0)
config = BertConfig(
    vocab_size=100,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=2,
    max_position_embeddings=16,
)
model = BertForSequenceClassification(config)
kind = torch.optim.AdamW if args.optimizer == "torch" else OwnAdamW
optimizer = kind(model.parameters(), lr=5e-4)
for step in range(6):
    loss = model(torch.randint(1, 100, (8, 12)), labels=torch.randint(2, (8,))).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(step, loss.item())
