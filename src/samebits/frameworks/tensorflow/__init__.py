"""The TensorFlow adapter."""

from __future__ import annotations

import sys
from importlib import import_module

from samebits.frameworks.support import Support
from samebits.probe.session import Session

_PRIVATE = (
    "autograph.impl.conversion:is_unsupported",
    "autograph.pyct.loader:load_ast",
    "client.session:BaseSession._call_tf_sessionrun",
    "eager.backprop:_gradient_function",
    "eager.context:Context._set_global_seed",
    "eager.execute:execute_with_callbacks",
    "eager.imperative_grad:imperative_grad",
    "eager.polymorphic_function.atomic_function:AtomicFunction.call_flat",
    "framework.ops:Graph._create_op_internal",
    "framework.ops:_EagerTensorBase._numpy",
    "framework.random_seed:get_seed",
    "lib.io.file_io:_pywrap_file_io.WritableFile",
    "ops.gen_dataset_ops:parallel_map_dataset_v2",
    "ops.gradients_util:_GradientsHelper",
    "ops.resource_variable_ops:BaseResourceVariable",
    "ops.script_ops:FuncRegistry.__call__",
    "pywrap_tfe:TFE_Py_RegisterGradientFunction",
)


def attach(session: Session) -> None:
    support = Support(session, "tensorflow", sys.modules["tensorflow"].__version__, tested="2.21")
    if support.has((f"tensorflow.python.{name}" for name in _PRIVATE), is_in_use):
        import_module(f"{__name__}.adapter").attach(session, support)


def is_in_use() -> bool:
    context = sys.modules["tensorflow.python.eager.context"].context()
    return context._context_handle is not None or not context.executing_eagerly()
