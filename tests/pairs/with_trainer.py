"""A small Qwen2 under the Hugging Face Trainer, on rows of different lengths."""

import argparse

import torch
from transformers import Qwen2Config, Qwen2ForCausalLM, Trainer, TrainingArguments, set_seed

parser = argparse.ArgumentParser()
parser.add_argument("--accumulate", type=int, default=1)
parser.add_argument("--norms-by-type", action="store_true")
args = parser.parse_args()


class NormsByType(Trainer):
    def get_decay_parameter_names(self, model):
        return [
            f"{name}.weight"
            for name, module in model.named_modules()
            if hasattr(module, "weight") and not isinstance(module, torch.nn.LayerNorm)
        ]


def example():
    mask = torch.arange(16) < torch.randint(6, 17, ())
    tokens = torch.randint(1, 128, (16,)) * mask
    labels = tokens.masked_fill(~mask, -100)
    return {"input_ids": tokens, "attention_mask": mask.long(), "labels": labels}


set_seed(0)
config = Qwen2Config(
    vocab_size=128,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    tie_word_embeddings=True,
)
settings = TrainingArguments(
    output_dir="out",
    per_device_train_batch_size=8 // args.accumulate,
    gradient_accumulation_steps=args.accumulate,
    max_steps=6,
    learning_rate=1e-3,
    warmup_steps=2,
    weight_decay=0.01,
    logging_steps=2,
    save_strategy="no",
    report_to=[],
    disable_tqdm=True,
    use_cpu=True,
)
kind = NormsByType if args.norms_by_type else Trainer
trainer = kind(Qwen2ForCausalLM(config), settings, train_dataset=[example() for _ in range(48)])
trainer.train()
