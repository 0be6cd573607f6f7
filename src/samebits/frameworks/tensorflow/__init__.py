"""The TensorFlow adapter."""

from __future__ import annotations

import sys
from importlib import import_module

from samebits.frameworks.support import Support
from samebits.probe.session import Session

_PRIVATE = (
    "autograph.impl.conversion:is_unsupported",
    "autograph.pyct.loader:load_ast",
    "checkpoint.checkpoint:TrackableSaver.restore",
    "client.session:BaseSession._call_tf_sessionrun",
    "data.ops.dataset_ops:DatasetV2.save",
    "data.ops.dataset_ops:DatasetV2.with_options",
    "eager.backprop:_gradient_function",
    "eager.context:Context._set_global_seed",
    "eager.context:eager_mode",
    "eager.execute:execute_with_callbacks",
    "eager.execute:quick_execute",
    "eager.execute:record_gradient",
    "eager.imperative_grad:imperative_grad",
    "eager.polymorphic_function.atomic_function:AtomicFunction.call_flat",
    "eager.record:could_possibly_record",
    "framework.composite_tensor:CompositeTensor",
    "framework.config:is_op_determinism_enabled",
    "framework.constant_op:constant",
    "framework.dtypes:resource",
    "framework.errors:OpError",
    "framework.indexed_slices:IndexedSlices",
    "framework.op_def_registry:get",
    "framework.ops:Graph._create_op_internal",
    "framework.ops:_EagerTensorBase._numpy",
    "framework.random_seed:get_seed",
    "framework.tensor_shape:TensorShape",
    "framework.tensor_util:MakeNdarray",
    "lib.io.file_io:FileIO._preread_check",
    "lib.io.file_io:_pywrap_file_io.GetChildren",
    "lib.io.file_io:_pywrap_file_io.GetMatchingFiles",
    "ops.gen_dataset_ops:parallel_batch_dataset",
    "ops.gen_dataset_ops:parallel_interleave_dataset_v4",
    "ops.gen_dataset_ops:parallel_map_dataset_v2",
    "ops.gen_experimental_dataset_ops:legacy_parallel_interleave_dataset_v2",
    "ops.gen_experimental_dataset_ops:map_and_batch_dataset",
    "ops.gradients_util:_GradientsHelper",
    "ops.resource_variable_ops:BaseResourceVariable",
    "ops.script_ops:FuncRegistry.__call__",
    "ops.stateful_random_ops:non_deterministic_ints",
    "pywrap_tfe:TFE_Py_RegisterGradientFunction",
    "training.optimizer:Optimizer",
    "training.saver:Saver.restore",
    "util.object_identity:Reference",
)


def attach(session: Session) -> None:
    """Attach the adapter, if this version of TensorFlow has the private names that it relies on."""
    support = Support(session, "tensorflow", sys.modules["tensorflow"].__version__, tested="2.21")
    if support.has((f"tensorflow.python.{name}" for name in _PRIVATE), is_in_use):
        import_module(f"{__name__}.adapter").attach(session, support)


def is_in_use() -> bool:
    """Tell whether the program has started TensorFlow's runtime or turned to graph mode."""
    context = sys.modules["tensorflow.python.eager.context"].context()
    return context._context_handle is not None or not context.executing_eagerly()
