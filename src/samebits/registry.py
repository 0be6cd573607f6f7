"""The causes and frameworks that samebits knows. Each is one package and one line here."""

from importlib import import_module
from typing import Any, Literal, NamedTuple


class Framework(NamedTuple):
    title: str
    namespace: str | None = None  # of its operations, if it has any of its own
    library: str | None = None  # marks a process as using it
    companions: tuple[str, ...] = ()  # packages beside the adapter that attach themselves too
    switch: str | None = None  # makes its kernels repeat, if that works only for all at once
    overlaps: bool = False  # the operations of a compiled call run side by side
    zooms: bool = False  # it can look inside a compiled call, and hand over gradients


FILE_HOOKS = "samebits.workspace.hooks"  # what the probe attaches in a check of a command

FRAMEWORKS = {
    "torch": Framework("PyTorch", "aten", "libtorch", companions=("samebits.batch",)),
    "tensorflow": Framework(
        "TensorFlow",
        "tf",
        "libtensorflow_framework",
        switch="call `tf.config.experimental.enable_op_determinism()` at the start",
        overlaps=True,
        zooms=True,
    ),
    "jax": Framework(
        "JAX",
        "jax",
        "libjax_common",
        switch="on a GPU, set `XLA_FLAGS=--xla_gpu_deterministic_ops=true`",
        overlaps=True,
        zooms=True,
    ),
    "keras": Framework("Keras"),
}
# To the causes it is a framework of its own, since its kernels are switched all at once.
_TORCH_COMPILE = Framework(
    "torch.compile", "torch", switch="call `samebits.deterministic()` before anything is compiled"
)

CAUSES = (
    "persistent-state",
    "racy-kernel",
    "unseeded-rng",
    "uninitialized-memory",
    "hash-order",
    "fs-order",
    "thread-count",
    "scheduling-order",
    "clock",
    "memory-pressure",
)


def framework_of(op: str) -> Framework | None:
    """None for an extension's operation, and for an outcome."""
    namespace = op.partition("::")[0].partition(".")[0]
    known = *FRAMEWORKS.values(), _TORCH_COMPILE
    return next((found for found in known if found.namespace == namespace), None)


def is_compiled(op: str) -> bool:
    """A whole function or graph, named like `jax.jit::train_step`."""
    return "::" in op and "." in op.partition("::")[0]


def cause_module(cause: str, side: Literal["inside", "explain"]) -> Any:
    return import_module(f"samebits.causes.{cause.replace('-', '_')}.{side}")
