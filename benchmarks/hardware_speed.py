"""Time under `hardware_invariant()` over native time, on one thread and on two.

    python benchmarks/hardware_speed.py [WORD ...]

The two take turns in one process, and a figure is the ratio of their median times. With words,
only the cases whose names have one of them run.
"""

import statistics
import sys
import time
from contextlib import nullcontext
from functools import partial

import torch
from transformers import AutoModel, AutoModelForCausalLM, ResNetConfig, ResNetModel, logging
from workload import training_step

import samebits

TURNS, SECONDS = 3, 0.7
RESNET_18 = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])


def text(kind, name, size, length):
    return inference(kind.from_pretrained(name), torch.randint(1000, 20_000, (size, length)))


def images(size):
    return inference(ResNetModel(RESNET_18), torch.randn(size, 3, 224, 224))


def inference(model, batch):
    return torch.no_grad()(partial(model.eval(), batch))


BERT = partial(text, AutoModel, "google-bert/bert-base-uncased")
GPT_2 = partial(text, AutoModelForCausalLM, "openai-community/gpt2")
CASES = {
    **{f"{w} training": partial(training_step, w, "cpu") for w in ("transformer", "cnn", "mlp")},
    "BERT, batch 32": partial(BERT, 32, 32),
    "GPT-2, batch 32": partial(GPT_2, 32, 32),
    "ResNet-18, batch 32": partial(images, 32),
    "BERT, alone": partial(BERT, 1, 16),
    "GPT-2, alone": partial(GPT_2, 1, 16),
    "GPT-2, one token alone": partial(GPT_2, 1, 1),
    "ResNet-18, alone": partial(images, 1),
}


def seconds(mode, step):
    times = []
    with mode():
        while sum(times) < SECONDS:
            began = time.perf_counter()
            step()
            times.append(time.perf_counter() - began)
    return statistics.median(times)


if __name__ == "__main__":
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    for name, make in CASES.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        step, line = make(), f"{name:24}"
        step()
        for threads in 1, 2:
            torch.set_num_threads(threads)
            modes = nullcontext, samebits.hardware_invariant
            turns = [[seconds(mode, step) for mode in modes] for _ in range(TURNS)]
            native, ours = map(statistics.median, zip(*turns, strict=True))
            line += f"{native * 1e3:10.1f} ms{ours / native:6.2f}"
        print(line, flush=True)
