"""The sources of chance that are PyTorch's own, and the words for them."""

from samebits.causes.sources import KnownSource
from samebits.causes.unseeded_rng import reseeding

UNORDERED_LOADER = KnownSource(
    "DataLoader(in_order=False)",
    "this DataLoader hands over batches in the order in which its workers finish them",
    "remove `in_order=False`",
)
MISSING_WAIT = KnownSource(
    "a stream that does not wait",
    "this line uses a tensor without waiting for the stream on which {} uses it",
    "wait first, with `torch.cuda.current_stream().wait_stream(other)`; on the CPU, after a "
    "`non_blocking` copy, with `torch.cuda.synchronize()`",
    "uses a tensor without waiting for the stream on which {} uses it",
    is_likely=True,
    can_be_pinned=False,
)
EARLY_REUSE = KnownSource(
    "a tensor without record_stream",
    "this line uses a tensor of another stream, whose memory goes to {} before this one is done",
    "call `tensor.record_stream(torch.cuda.current_stream())` here",
    "uses a tensor of another stream without `record_stream`, and {} gets its memory too soon",
    is_likely=True,
    can_be_pinned=False,
)
RESEEDING = reseeding("torch.seed()", "manual_seed")

SOURCES = UNORDERED_LOADER, MISSING_WAIT, EARLY_REUSE, RESEEDING
