"""Watches DataLoaders that hand over batches as they come, and can hold them in order."""

from __future__ import annotations

from typing import Any

import torch

from samebits.causes.scheduling_order.inside import Inside
from samebits.frameworks.torch.recording.tracer import Tracer
from samebits.frameworks.torch.sources import UNORDERED_LOADER
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Hook the creation of DataLoaders, and stagger the workers of those that stay unordered."""
    is_unordered = False

    def create_loader(original: Function, loader: Any, /, *args: Any, **kwargs: Any) -> None:
        nonlocal is_unordered
        original(loader, *args, **kwargs)
        if not getattr(loader, "in_order", True) and loader.num_workers > 1:
            loader.in_order = inside.keeps_order(UNORDERED_LOADER.name, sites.locate())
            is_unordered |= not loader.in_order

    def load(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        fetcher = original(*args, **kwargs)
        worker = torch.utils.data.get_worker_info()
        if is_unordered and worker is not None:
            inside.stagger(worker.id)
        return fetcher

    session.patches.wrap(torch.utils.data.DataLoader, "__init__", create_loader)
    session.patches.wrap(torch.utils.data.dataloader._DatasetKind, "create_fetcher", load)
