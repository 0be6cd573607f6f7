"""Real models under `batch_invariant()`, and its layers without vector instructions."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from comparing import bits
from pretrained import IMAGE_MODEL, TEXT_MODELS, batch_for, load

import samebits


@pytest.fixture(autouse=True)
def vouches_for_everything():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "samebits cannot vouch")
        yield


@pytest.mark.parametrize("name", [*TEXT_MODELS, IMAGE_MODEL])
def test_every_batch_size_from_1_to_33(name, device, stride):
    model, batch = load(name, device), batch_for(name, 33, 64 if name == IMAGE_MODEL else 5, device)
    native = model(batch)
    with samebits.batch_invariant():
        whole = model(batch)
        for size in range(1, 33, stride(13)):
            assert bits([model(batch[-size:])]) == bits([whole[-size:]]), size
    torch.testing.assert_close(whole, native, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("name", TEXT_MODELS)
def test_padding(name, attention, device):
    model, ids = load(name, device, attn_implementation=attention), batch_for(name, 4, 70, device)
    lengths = [1, 11, 17, 70]
    mask = (torch.arange(70) < torch.tensor(lengths)[:, None]).long().to(device)
    with samebits.batch_invariant():
        whole = model(ids, attention_mask=mask)
        for n, length in enumerate(lengths):
            assert bits([model(ids[n : n + 1, :length])]) == bits([whole[n, :length]]), length


def test_the_check_finds_a_real_models_product():
    model = load(TEXT_MODELS[0])
    report = samebits.check_batch(model, batch_for(TEXT_MODELS[0], 4, 3))
    assert report.findings[0].op == "aten::addmm" and report.findings[0].module.startswith(
        "encoder.layer.0"
    )
    assert report.fix.verified


@pytest.mark.exhaustive
def test_without_vector_instructions():
    tests = Path(__file__).with_name("test_invariance.py")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--exhaustive",
        tests,
        "-k",
        "(same_bits and not bfloat16) or padding",
    ]
    done = subprocess.run(
        command, env=os.environ | {"ATEN_CPU_CAPABILITY": "default"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:]


def test_the_audio_demo_is_found_and_fixed(project):
    project.run("samebits", "demo", "audio", "--json", "report.json").check_returncode()
    report = json.loads((project.folder / "report.json").read_text())
    causes = {finding["cause"] for finding in report["findings"]}
    assert causes and causes <= {"batch-position", "batch-size"}
    assert report["fix"]["verified"]
    project.write(
        (Path(samebits.__file__).parent / "examples" / "audio.py").read_text(), "audio.py"
    )
    assert project.run(*report["fix"]["command"]).stdout.endswith(": 0.0\n")
