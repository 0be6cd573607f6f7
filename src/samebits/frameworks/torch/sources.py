"""The sources of chance that are PyTorch's own, and the words for them."""

from samebits.causes.sources import KnownSource
from samebits.causes.unseeded_rng import reseeding

UNORDERED_LOADER = KnownSource(
    "DataLoader(in_order=False)",
    "this DataLoader hands over batches in the order in which its workers finish them",
    "remove `in_order=False`",
)
RESEEDING = reseeding("torch.seed()", "manual_seed")

SOURCES = UNORDERED_LOADER, RESEEDING
