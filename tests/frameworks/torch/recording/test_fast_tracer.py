"""The fast path writes the very trace that the general one does."""

import numpy as np
import pytest
import torch
from recording import record
from torch import nn

from samebits.frameworks.torch import adapter
from samebits.frameworks.torch.recording.tracer import Tracer


def training():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    head = nn.Conv1d(4, 2, 3), nn.BatchNorm1d(2), nn.ReLU(inplace=True), nn.Flatten()
    model = nn.Sequential(layer, *head)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(torch.randn(3, 4, 8)), torch.tensor([0, 1, 2])).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()


def views_and_parts():
    for _ in range(3):
        x = torch.arange(12.0).view(3, 4) * 2
        x.t().add_(1)
        x[1].mul_(3)
        x[:, :2].t().neg_()
        (x.expand(2, 3, 4).sum(0) + x.view(torch.int32)).detach().squeeze().sum().item()
        x[:0].exp(), x.to_sparse().to_dense(), x.clone(memory_format=torch.contiguous_format)


def shared_with_numpy():
    array, scalar = np.ones(4, np.float32), np.array(1.0)
    x, count = torch.from_numpy(array), torch.from_numpy(scalar)
    for step in range(6):
        array[0], scalar[...] = step, step // 2
        count.add_(1), x.mul_(count)
        (x + count).sum().item()


def complex_numbers():
    for _ in range(3):
        z = torch.randn(3, 3, dtype=torch.complex64)
        (z.conj() * z).conj().imag.sum().item(), torch.linalg.pinv(z).abs().sum().item()
        z.conj().mul_(2), z.mH @ z


def errors_and_fakes():
    x = torch.ones(3) * 2
    for _ in range(3):
        with pytest.raises(RuntimeError):
            x @ x[:2]
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
            x * 3
        with torch.device("cpu"):
            (x * 3).sum().item()


def rows_of(function, folder):
    torch.manual_seed(0)
    (process,) = record(function, folder).processes
    rows = process.rows
    digests = np.where(process.rows_of_kind("allocation"), 0, rows.digest)  # whatever was there
    return [
        (process.site_of(n), process.form_of(n), rows.key[n], digests[n], rows.inputs(n))
        for n in range(process.row_count)
    ], [(outcome.digest, outcome.at, outcome.learned) for outcome in process.outcomes]


@pytest.mark.parametrize(
    "program", [training, views_and_parts, shared_with_numpy, complex_numbers, errors_and_fakes]
)
def test_both_paths_write_the_same_rows(program, tmp_path, monkeypatch):
    program()  # whatever is set up on first use
    fast = rows_of(program, tmp_path)
    monkeypatch.setattr(adapter, "FastTracer", Tracer)
    assert fast == rows_of(program, tmp_path)


def test_most_of_a_training_takes_the_fast_path(tmp_path, monkeypatch):
    general, record_call = [], Tracer._record
    monkeypatch.setattr(Tracer, "_record", lambda *args: general.append(1) or record_call(*args))
    rows, _ = rows_of(training, tmp_path)
    assert len(general) < len(rows) / 3
