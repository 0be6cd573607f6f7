"""The private names of PyTorch that the adapter relies on. It imports no torch.

A key is a module, or `module:holder`, and its value the names in it. List only what every
supported version has. The attributes that only a live object has cannot be tried here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from samebits.frameworks.support import first_missing
from samebits.probe.patches import Patches

AT_START = {
    "torch": "_TorchCompileInductorWrapper _convert_indices_from_csr_to_coo",
    "torch:Generator": "_cdata",
    "torch:Tensor": "_indices _is_zerotensor _values _version",
    "torch:UntypedStorage": "_cdata",
    "torch:ops.aten": """
        _ctc_loss _embedding_bag_forward_only _linalg_eigh _linalg_svd _logcumsumexp
        _unsafe_view""",
    "torch:ops.aten.add.Tensor": "_dispatch_cache _op _op_dk _schema py_kernels",  # any operation's
    "torch._C": """
        DisableTorchFunction DispatchKey DispatchKeySet Generator
        _AutoDispatchBelowADInplaceOrView _DisableAutocast _DisableFuncTorch
        _DisablePythonDispatcher _DisableTorchDispatch _ExcludeDispatchKeyGuard
        _FunctionBase._sequence_nr _SetExcludeDispatchKeyGuard _TorchDispatchModeKey.FAKE
        _VariableFunctions.empty _activate_gpu_trace _autograd._get_sequence_nr
        _current_autograd_node _get_accelerator
        __file__ _dispatch_get_registrations_for_dispatch_key _jit_can_fuse_on_cpu
        _jit_override_can_fuse_on_cpu _set_mkldnn_enabled
        _current_graph_task_id _disabled_torch_function_impl _dispatch_has_kernel
        _dispatch_has_kernel_for_dispatch_key _dispatch_tls_set_dispatch_key_excluded
        _get_cudnn_benchmark _get_cudnn_deterministic _get_cudnn_enabled
        _get_deterministic_algorithms _get_deterministic_algorithms_warn_only
        _get_deterministic_fill_uninitialized_memory _get_dispatch_mode _get_dispatch_stack_at
        _get_mkldnn_enabled _get_tracing_state _has_storage _is_tracing
        _is_torch_function_mode_enabled
        _len_torch_dispatch_stack _parse_dispatch_key _pop_torch_dispatch_stack
        _push_on_torch_dispatch_stack _set_cudnn_benchmark _set_cudnn_deterministic
        _set_default_tensor_type _set_deterministic_algorithms
        _set_deterministic_fill_uninitialized_memory _set_tracing_state
        _should_allow_numbers_as_tensors""",
    "torch._C:TensorBase": "__new__ data_ptr grad_fn item numpy shape tolist",
    "torch._C:_dynamo.eval_frame": "set_eval_frame",
    "torch._C:_functorch": "get_unwrapped is_functorch_wrapped_tensor",
    "torch._C:_nn": "max_pool3d_with_indices pad",
    "torch._prims_common": "alert_not_deterministic suggest_memory_format",
    "torch._subclasses": "FakeTensor",
    "torch.autograd": "_engine_run_backward graph._engine_run_backward",
    "torch.backends.mha": "_is_fastpath_enabled",
    "torch.autograd:Function": "_backward_cls",
    "torch.cuda": "_lazy_call",
    "torch.cuda._gpu_trace": "EventWaitCallbacks.callback_list",
    "torch.jit._builtins": "_register_builtin",
    "torch.library:Library": "_destroy",
    "torch.multiprocessing.spawn": "_wrap",
    "torch.nn": "Module._call_impl Module._wrapped_call_impl modules.batchnorm._NormBase",
    "torch.optim:Optimizer": "profile_hook_step",
    "torch.utils._python_dispatch": "TorchDispatchMode _disable_current_modes",
    "torch.utils._pytree": "tree_leaves tree_map_only",
    "torch.utils.data._utils.worker": "_worker_loop",
    "torch.utils.data.dataloader": "_BaseDataLoaderIter._next_index _DatasetKind.create_fetcher",
}
# Only in builds that have `torch.distributed`.
DISTRIBUTED = {
    "torch._C:_distributed_c10d": "Work.wait _resolve_process_group",
    "torch.distributed.distributed_c10d": "_update_default_pg _world.pg_group_ranks",
}
# Modules that `import torch` may not load. They are tried once the program has imported them.
ON_IMPORT = {
    "torch._dynamo": "allow_in_graph reset_code_caches substitute_in_graph",
    "torch._dynamo.convert_frame": "_compile",
    "torch._dynamo.trace_rules": "SKIP_DIRS add",
    "torch._dynamo.variables.user_defined": "UserDefinedObjectVariable",
    "torch._inductor": "compile",
    "torch._inductor.config": "patch",
    "torch._inductor.cudagraph_trees": "_use_cuda_memory_pool_manager",
    "torch._inductor.output_code": "CompiledFxGraph.__call__",
}
# The same for our kernels, which a torch before 2.9 goes without.
ON_IMPORT_FOR_KERNELS = {
    "torch._decomp.decompositions": "_replication_pad _upsample_linear_vec",
    "torch._inductor.decomposition": "decompositions fast_random_decomps.cache_clear",
    "torch._inductor.lowering": "fallback_handler lowerings require_contiguous_strides",
    "torch.compiler.config": "cache_key_tag",
    "torchvision.ops.roi_align": "_roi_align",
}


def in_full(holder: str, names: str) -> list[str]:
    """Spell out one entry's names as `module:holder.name`."""
    return [f"{holder}{'.' if ':' in holder else ':'}{name}" for name in names.split()]


def on_import(patches: Patches, module: str, hook: Callable[[Any], object]) -> None:
    """Call the hook once the program has imported one of the modules above, if it has its names.

    If it lacks one, `attach` has seen to the refusal, and the program's import must go on.
    """
    names = in_full(module, (ON_IMPORT | ON_IMPORT_FOR_KERNELS)[module])
    patches.on_import(module, lambda imported: first_missing(names) or hook(imported))
