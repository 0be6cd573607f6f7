"""Four pretrained models, and inputs for them."""

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForImageClassification, logging

TEXT_MODELS = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
IMAGE_MODEL = "microsoft/resnet-50"
IMAGE_MODELS = IMAGE_MODEL, "facebook/dinov2-small"

logging.set_verbosity_error()
logging.disable_progress_bar()


def load(name, device="cpu", **options):
    """A function from a batch to the model's main output."""
    kind = (
        AutoModelForImageClassification
        if name == IMAGE_MODEL
        else AutoModelForCausalLM
        if "gpt" in name
        else AutoModel
    )
    model = kind.from_pretrained(name, **options).eval().to(device)
    return torch.no_grad()(lambda *args, **kwargs: model(*args, **kwargs)[0])


def batch_for(name, size, length, device="cpu"):
    """`length` is a number of tokens, or the side of an image."""
    generator = torch.Generator().manual_seed(0)
    if name in IMAGE_MODELS:
        return torch.randn(size, 3, length, length, generator=generator).to(device)
    return torch.randint(1000, 20_000, (size, length), generator=generator).to(device)
