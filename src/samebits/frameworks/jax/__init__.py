"""The JAX adapter."""

from __future__ import annotations

import sys
from importlib import import_module

from samebits.frameworks.support import Support
from samebits.probe.session import Session

_PRIVATE = (
    "jax._src.api:value_and_grad",
    "jax._src.array:ArrayImpl.__dlpack__",
    "jax._src.array:ArrayImpl._single_device_array_to_np_array_did_copy",
    "jax._src.array:ArrayImpl._value",
    "jax._src.compiler:get_compile_options",
    "jax._src.core:jaxprs_in_params",
    "jax._src.core:trace_state_clean",
    "jax._src.interpreters.pxla:batched_device_put",
    "jax._src.lib:_jax.PjitFunctionCache.clear_all",
    "jax._src.pjit:_get_fastpath_data",
    "jax._src.pjit:_pjit_call_impl_python",
    "jax._src.source_info_util:Transform",
    "jax._src.source_info_util:current",
    "jax._src.xla_bridge:backends_are_initialized",
    "jax.stages:Lowered.compile",
    "jax.stages:Traced.lower",
)


def attach(session: Session) -> None:
    """Attach the adapter, if this version of JAX has the private names that it relies on."""
    support = Support(session, "jax", sys.modules["jax"].__version__, tested="0.10")
    if support.has(_PRIVATE, lambda: sys.modules["jax._src.xla_bridge"].backends_are_initialized()):
        import_module(f"{__name__}.adapter").attach(session, support)
