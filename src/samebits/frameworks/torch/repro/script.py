"""Writes a script that shows one operation's difference, and needs only PyTorch."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from textwrap import indent

import torch

from samebits.frameworks.torch.environment import SWITCHES, switches
from samebits.frameworks.torch.kernels import flag
from samebits.frameworks.torch.repro.snapshot import Tensors
from samebits.probe.settings import SCRIPT, TENSORS
from samebits.probe.sites import Where

_HELPERS = f'''
def load(name, dtype, shape, strides, offset=0, device="cpu"):
    """A saved tensor, laid out in memory as the program had it."""
    span = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides))
    memory = torch.zeros(span, dtype=dtype)
    with open(Path(__file__).with_name("{TENSORS}"), "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start, end = header[name]["data_offsets"]
        file.seek(start, 1)
        if end > start:
            places = torch.arange(span).as_strided(shape, strides, offset).flatten()
            memory[places] = torch.frombuffer(bytearray(file.read(end - start)), dtype=dtype)
    return memory.to(device).as_strided(shape, strides, offset)


def tensors_in(value):
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    if not isinstance(value, torch.Tensor):
        return []
    value = value.to_dense().cpu().resolve_conj()
    return [torch.view_as_real(value) if value.is_complex() else value]


def difference(ones, others):
    """Words for how two lists of tensors differ in their bits, if they do."""
    count, total, largest = 0, 0, 0.0
    for a, b in zip(ones, others):
        a, b = (t.flatten().clone(memory_format=torch.contiguous_format) for t in (a, b))
        if a.shape != b.shape or a.dtype != b.dtype:
            return "DIFFERENT: in shape or dtype"
        unequal = (a.view(torch.uint8) != b.view(torch.uint8)).view(-1, a.element_size()).any(1)
        gaps = (a.double()[unequal] - b.double()[unequal]).abs()
        count, total, largest = count + len(gaps), total + len(a), max([largest, *gaps.tolist()])
    return count and f"DIFFERENT: {{count}} of {{total}} values differ, by at most {{largest:.3g}}"
'''

_ANNOUNCE = 'print("torch", torch.__version__, "with", torch.backends.cpu.get_cpu_capability())'

# Each way of showing a difference. They use `call`, and some of them one more function.
TRIALS = {
    "repeat": """
first, deadline, calls, found = call(), time.monotonic() + {seconds}, 1, None
while not found and calls < {most} and (calls < 2 or time.monotonic() < deadline):
    calls, found = calls + 1, difference(first, call())
print(f"{{calls}} calls on the same inputs:", found or "equal")
""",
    "saved": """
print("against the result that was saved:", difference(saved(), call()) or "equal")
""",
    "threads": """
own, first = torch.get_num_threads(), call()
for threads in sorted({{1, 2, os.cpu_count() or 1}} - {{own}}):
    torch.set_num_threads(threads)
    print(f"with {{own}} and with {{threads}} threads:", difference(first, call()) or "equal")
""",
    # Sorting finds a sample's values wherever reshapes have put them.
    "position": """
values = call()[0].flatten().sort().values.view(-1, {size})  # each value should come {size} times
print("{size} copies of one sample:", difference([values[:, 0]], [values[:, -1]]) or "equal")
""",
    "size": """
few, many = (results[0].flatten().sort().values for results in (other_call(), call()))
found = difference([few.repeat_interleave({size})], [many.repeat_interleave({other_size})])
print("one sample in batches of {other_size} and of {size}:", found or "equal")
""",
    "mixing": """
own = own_part()[0]
found = difference([call()[0][own]], [other_call()[0][own]])
print("one sample beside different others:", found or "equal")
""",
    "draws": """
print("two calls on the same inputs:", difference(call(), call()) or "equal")
""",
}


class Repro:
    """A script in the making. It takes PyTorch's settings as they are when it is created."""

    def __init__(self, op: str, where: Where, is_rehearsed: bool = False) -> None:
        self.tensors = Tensors(is_rehearsed)
        self.functions: dict[str, list[str]] = {}
        self._op, self._where = op, where
        self._threads = torch.get_num_threads()
        self._flag, self._switches = flag.level(), switches()
        self._dtype, self._precision = torch.get_default_dtype(), "highest"
        with suppress(RuntimeError):
            self._precision = torch.get_float32_matmul_precision()
        self._trials: list[str] = []

    @property
    def is_ready(self) -> bool:
        """Whether the script has a trial to run, and so is worth saving."""
        return bool(self._trials)

    def keep(self, name: str, tensors: Sequence[torch.Tensor]) -> None:
        """Give the script a function of this name that returns copies of these tensors."""
        self.functions[name] = [f"return tensors_in({self.tensors.source(list(tensors))})"]

    def try_out(self, trials: Sequence[str], **figures: int) -> None:
        """Choose the `TRIALS` that the script runs. `figures` fill their blanks."""
        # A race is worth waiting for where it is known to be the cause.
        patience = {"seconds": 20, "most": 5000} if len(trials) == 1 else {"seconds": 2, "most": 20}
        self._trials = [TRIALS[trial].format(**patience, **figures) for trial in trials]

    def save(self, folder: str) -> None:
        """Write the script and its tensors. Raise FileExistsError rather than overwrite."""
        os.makedirs(folder, exist_ok=True)
        self.tensors.write(os.path.join(folder, TENSORS))
        with open(os.path.join(folder, SCRIPT), "x", encoding="ascii") as script:
            script.write(self._text())

    def _text(self) -> str:
        functions = [
            f"def {name}():\n{indent(chr(10).join(lines), '    ')}\n"
            for name, lines in self.functions.items()
        ]
        trials = "".join(self._trials)
        modules = ["json", *["os"] * ("os." in trials), *["time"] * ("time." in trials)]
        namespace = self._op.partition("::")[0]
        imports = [*(f"import {module}" for module in modules), "from pathlib import Path", ""]
        imports += ["import torch", *["import torchvision"] * (namespace == "torchvision")]
        if namespace not in ("aten", "torchvision"):
            imports.append(f"# Import here whatever defines the operations of {namespace!a}.")
        opening = "\n".join([*self._heading(), *imports, "", *self._set_up(), ""])
        return "\n\n".join([opening, *functions, _HELPERS.lstrip(), _ANNOUNCE + trials])

    def _heading(self) -> list[str]:
        file, line, _ = self._where
        place = f" at {os.path.basename(file)!a}, line {line}," if file else ""
        return [
            f"# One call of {self._op!a}{place} with its real inputs.",
            f"# Saved by samebits under torch {torch.__version__}, with "
            f"{torch.backends.cpu.get_cpu_capability()} on the CPU.",
            f"# Keep {TENSORS} beside this file.",
        ]

    def _set_up(self) -> list[str]:
        device = self.tensors.device
        lines = []
        if device != "cpu":
            lines += [
                f'DEVICE = "{device}" if torch.{device}.is_available() else "cpu"',
                'if DEVICE == "cpu":',
                f'    print("this is about a {device} device, and there is none: using the CPU")',
            ]
        lines.append(f"torch.set_num_threads({self._threads})")
        if self._flag:
            warns = self._flag == flag.WARNS
            lines.append(f"torch.use_deterministic_algorithms(True, warn_only={warns})")
        if self._dtype != torch.float32:
            lines.append(f"torch.set_default_dtype({self._dtype})")
        if self._precision != "highest":
            lines.append(f'torch.set_float32_matmul_precision("{self._precision}")')
        scope = "cpu" if device == "cpu" else "gpu"
        return lines + [
            f"torch.backends.{path} = {value}"
            for path, value in self._switches.items()
            if SWITCHES[path] == scope and isinstance(value, bool)
        ]
