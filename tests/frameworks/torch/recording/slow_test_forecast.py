"""The forecast in a whole check of a training."""

import re

from samebits.frameworks.torch.cuda.hazards import HAZARDS

ROWS = {row.call: row for row in HAZARDS}


def test_hazards_fail_a_check_only_when_asked_to(project):
    project.write("""
        import torch
        from torch.utils.data import DataLoader
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.MaxPool3d(2))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

        def collate(samples):  # stays on the CPU
            return torch.stack(samples).median(0).values

        for x in DataLoader(torch.randn(50, 1, 4, 4, 4), 2, collate_fn=collate):
            model(x).sum().backward()  # model
            optimizer.step()
    """)
    report, line = project.check("--steps", "7"), project.line("model")
    assert report["verdict"] == "identical"
    assert report["gpu_hazards"] == [
        {
            "op": "aten::max_pool3d_with_indices_backward",
            "file": "train.py",
            "line": line,
            "calls": 7,
            "varies": "no",
            "under_framework_flag": "raises",
            "replaced": True,
            "varies_when": ROWS["`max_pool3d`"].when,
            "modules": ["1"],
        }
    ]
    failing = "samebits", "check", "--fail-on-hazards"
    done = project.run(*failing, "train.py")
    assert done.returncode == 1 and done.stdout.startswith("identical")
    assert re.search(rf"train.py:{line} +max_pool3d\w+ +25 +no +raises +replaces it", done.stdout)
    assert project.run(*failing, "--ignore", f"train.py:{line}", "train.py").returncode == 0
    assert project.run(*failing, "--", "samebits", "run", "train.py").returncode == 0
