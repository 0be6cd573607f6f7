"""The causes and frameworks that samebits knows. Each is one package and one entry here."""

from importlib import import_module
from typing import Any, Literal, NamedTuple


class Framework(NamedTuple):
    """What is known of a framework without importing it."""

    title: str
    namespace: str | None = None  # of its operations, if it has any of its own
    library: str | None = None  # marks a process as using it
    switch: str | None = None  # advice that makes its kernels repeat, if only all at once can
    serial_pin: str | None = None  # stops the operations of a compiled call running side by side
    zooms: bool = False  # it can look inside a compiled call, and hand over gradients
    cleaner: str | None = None  # a program that it starts to tidy up, which then ends by itself


class Cause(NamedTuple):
    """How a cause can be pinned and varied."""

    pins: tuple[Literal["everywhere", "at a line"], ...] = ()
    is_pinned_by_default: bool = False  # by `samebits run`
    python: str | None = None  # the call that pins it everywhere
    can_vary: bool = False  # with `--vary`
    needs_fresh_process: bool = False  # to be held or pinned
    script_trial: str | None = None  # how a saved script shows it, if it lies in one operation
    is_in_a_kernel: bool = False
    may_be_cured_by: str | None = None  # the pin of another cause, which a check tries
    is_watched: bool = True  # it has a half that runs in the program
    has_edits: bool = True  # that `samebits fix` can try


FILE_HOOKS = "samebits.workspace.hooks"  # what the probe attaches in a check of a command
PYTHON = "samebits.frameworks.python.adapter"  # what it attaches to every recording

FRAMEWORKS = {
    "torch": Framework("PyTorch", "aten", "libtorch", cleaner="torch_shm_manager"),
    "tensorflow": Framework(
        "TensorFlow",
        "tf",
        "libtensorflow_framework",
        switch="call `tf.config.experimental.enable_op_determinism()` at the start",
        serial_pin="thread-count",
        zooms=True,
    ),
    "jax": Framework(
        "JAX",
        "jax",
        "libjax_common",
        switch="on a GPU, set `XLA_FLAGS=--xla_gpu_deterministic_ops=true`",
        serial_pin="thread-count",
        zooms=True,
    ),
    "keras": Framework("Keras"),
}
# To the causes it is a framework of its own, since its kernels are switched all at once.
_TORCH_COMPILE = Framework(
    "torch.compile", "torch", switch="call `samebits.deterministic()` before anything is compiled"
)
# Its backward kernel has no fixed order, so the forward pass has to choose another.
_CUDNN_ATTENTION = Framework(
    "PyTorch",
    "torch",
    switch="call `samebits.deterministic()`, or `torch.use_deterministic_algorithms(True)` without "
    "`warn_only`, and allow attention another kernel than cuDNN's",
)
_FLASH_ATTENTION = Framework(
    "flash-attn",
    "flash_attn",
    switch="pass `deterministic=True`; with Transformers, set `FLASH_ATTENTION_DETERMINISTIC=1`",
)

RACY_KERNEL = "racy-kernel"  # whose pin replaces kernels
# Where nothing else tells suspects apart, they are tried in this order.
CAUSES = {
    "persistent-state": Cause(needs_fresh_process=True, has_edits=False),
    RACY_KERNEL: Cause(
        ("everywhere",),
        True,
        "samebits.deterministic()",
        script_trial="repeat",
        is_in_a_kernel=True,
    ),
    "autotuning": Cause(
        ("everywhere",),
        True,
        "samebits.deterministic()",
        needs_fresh_process=True,
        is_in_a_kernel=True,
    ),
    "unseeded-rng": Cause(("everywhere", "at a line"), True, "samebits.deterministic(seed=0)"),
    "uninitialized-memory": Cause(("everywhere", "at a line"), True),
    "hash-order": Cause(("everywhere",), True, needs_fresh_process=True),
    "fs-order": Cause(("everywhere", "at a line"), True, can_vary=True),
    "thread-count": Cause(
        ("everywhere",), can_vary=True, needs_fresh_process=True, script_trial="threads"
    ),
    "hardware": Cause(can_vary=True, needs_fresh_process=True, is_watched=False),
    "scheduling-order": Cause(("everywhere", "at a line"), True),
    "clock": Cause(("at a line",)),
    "environment": Cause(needs_fresh_process=True, has_edits=False),
    "memory-pressure": Cause(is_watched=False, has_edits=False),
    "library-call": Cause(is_watched=False, may_be_cured_by="thread-count"),
}


def framework_of(op: str) -> Framework | None:
    """Find whose operation this is. An extension's operation and an outcome have none."""
    namespace = op.partition("::")[0].partition(".")[0]
    if namespace.startswith("flash_attn"):  # each of its versions has its own
        return _FLASH_ATTENTION
    if namespace == "aten" and op.endswith("cudnn_attention_backward"):
        return _CUDNN_ATTENTION
    known = *FRAMEWORKS.values(), _TORCH_COMPILE
    return next((found for found in known if found.namespace == namespace), None)


def is_compiled(op: str) -> bool:
    """Tell whether this is a whole function or graph, named like `jax.jit::train_step`."""
    return "::" in op and "." in op.partition("::")[0]


def can_be_patched(cause: str) -> bool:
    """Tell whether `samebits fix` has edits to try for a finding of this cause."""
    return cause in CAUSES and CAUSES[cause].has_edits


def cause_module(cause: str, side: Literal["inside", "explain", "edit"]) -> Any:
    """Import the part of a cause that runs in the program, or one that runs in samebits."""
    return import_module(f"samebits.causes.{cause.replace('-', '_')}.{side}")
