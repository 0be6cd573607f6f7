"""`samebits.check(fn)` with JAX."""

import itertools
import pickle
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx, struct

import samebits


def check_runs(function):
    """Check `function(run)`, where `run` counts the calls: a difference that no pin can explain."""
    calls = itertools.count()
    return samebits.check(lambda: function(next(calls)))


def ahead_of_time(function):
    return lambda x: jax.jit(function).lower(x).compile()(x)


LOOPS = "scan", "while"
TRANSFORMS = {
    "eager": lambda f: f,
    "jit": jax.jit,
    "donated": lambda f: jax.jit(f, donate_argnums=0),
    "ahead of time": ahead_of_time,
    "vmap": lambda f: jax.jit(jax.vmap(f)),
    "checkpoint": lambda f: jax.jit(jax.checkpoint(f)),
    "scan": lambda f: lambda x: jax.lax.scan(lambda c, y: (f(c) + y, c), x, jnp.ones(3))[0],  # scan
    "while": lambda f: lambda x: jax.lax.while_loop(lambda c: c[0, 0] == 1, f, x),  # while
    "cond": lambda f: jax.jit(lambda x: jax.lax.cond(x[0, 0] > 0, f, jnp.cos, x)),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_the_line_is_found_under_each_transformation(transform, line_of):
    def work():
        scale = np.random.default_rng().random(4, np.float32)  # origin

        def function(x):
            x = jnp.tanh(jnp.sin(x))
            return jnp.tanh(x * scale)  # used

        return TRANSFORMS[transform](function)(jnp.ones((2, 4)))

    report = samebits.check(work)
    assert [(f.cause, f.line) for f in report.findings] == [("unseeded-rng", line_of("origin"))]
    # An eager loop takes the array as an argument, so it is seen to differ on its way in.
    assert report.first_difference.line == line_of(transform if transform in LOOPS else "used")
    assert report.fix.verified


@pytest.mark.parametrize("transform", ["eager", "jit"])
def test_a_gradient_rule_that_differs(transform, line_of):
    def work(run):
        @jax.custom_vjp
        def gate(x):
            return x

        gate.defvjp(lambda x: (x, None), lambda _, upstream: (upstream * (run + 2.0),))  # rule

        def loss_of(weights):
            return (gate(jnp.sin(weights["inner"])) @ weights["outer"]).sum()  # forward

        weights = {"inner": jnp.ones((2, 2)), "outer": jnp.ones((2, 1))}
        return TRANSFORMS[transform](jax.grad(loss_of))(weights)

    first = check_runs(work).first_difference
    assert (first.phase, first.forward_matched) == ("backward", True)
    assert first.line in (line_of("rule"), line_of("forward"))
    assert [gradient.variable for gradient in first.gradients] == ["weights['inner']"]


READS = {
    "asarray": np.asarray,
    "array": np.array,
    "ufunc": np.sin,
    "buffer": lambda x: bytes(memoryview(x)),
    "device_get": jax.device_get,
    "item": lambda x: x[0].item(),
    "float": lambda x: float(x[0]),
    "bool": lambda x: bool(x[0]),
    "tolist": lambda x: x.tolist(),
    "print": str,
    "pickle": pickle.dumps,
    "dlpack": np.from_dlpack,
    "bfloat16": lambda x: np.asarray(x.astype(jnp.bfloat16)),
    "debug.print": jax.jit(lambda x: jax.debug.print("{}", x)),
    "callback": jax.jit(lambda x: jax.debug.callback(lambda y: float(y[0]), x)),
    "key": lambda x: np.asarray(jax.random.key_data(jax.random.key(x[0].astype(int)))),
}


@pytest.mark.parametrize("read", READS)
def test_each_way_out_is_an_outcome(read):
    def work(run):
        jnp.ones(1).tolist()
        READS[read](jnp.array([1.0, 2.0]) * run)

    assert check_runs(work).verdict == "diverged"
    assert check_runs(lambda run: work(1)).verdict == "identical"


def descend(weights):
    return weights - 0.1 * jax.grad(lambda w: jnp.sin(w).sum())(weights)


def with_optax(weights):
    return optax.apply_updates(weights, -0.1 * jax.jit(jax.grad(lambda w: w.var()))(weights))


@pytest.mark.parametrize(
    "step", [jax.jit(descend), jax.jit(descend, donate_argnums=0), with_optax, jax.jit(with_optax)]
)
def test_each_update_is_one_step_and_an_outcome(step):
    def work(run):
        weights = jnp.arange(4.0).reshape(2, 2)
        for nth in range(4):
            weights = step(weights + (run if nth == 2 else 0))
            float(jnp.asarray(time.perf_counter()))

    report = check_runs(lambda run: work(0))
    assert (report.verdict, report.compared.steps) == ("identical", 4)
    assert check_runs(work).first_difference.step == 2


def test_a_returned_module_is_an_outcome():
    assert check_runs(lambda run: nnx.Linear(2, 2, rngs=nnx.Rngs(run))).verdict == "diverged"
    assert check_runs(lambda run: nnx.Linear(2, 2, rngs=nnx.Rngs(0))).verdict == "identical"


def test_an_array_that_is_deleted_at_once_is_still_recorded():
    def work(run):
        jax.jit(descend)(jnp.ones((2, 2)) * run).delete()

    assert check_runs(work).verdict == "diverged"


def test_parameters_that_a_function_closes_over_still_count():
    def work(run):
        weights = jax.jit(descend)(jnp.ones((2, 2)))
        float(jax.jit(lambda scale: (weights * scale).sum())(run))

    assert check_runs(work).verdict == "diverged"


def test_every_leaf_of_a_returned_state_counts():
    class State(struct.PyTreeNode):
        weights: jax.Array
        best: np.ndarray

    assert check_runs(lambda run: State(jnp.ones(2), np.full(2, run))).verdict == "diverged"


def test_python_code_in_a_callback_is_no_racy_kernel():
    calls = itertools.count()

    def work():
        x = jnp.ones(2)
        return jax.jit(lambda x: jax.pure_callback(lambda y: y + next(calls), x, x))(x)

    assert [finding.cause for finding in samebits.check(work).findings] == ["unknown"]


def test_a_module_that_exists_is_left_as_it_was():
    model = nnx.Linear(2, 2, rngs=nnx.Rngs(0))
    optimizer, before = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param), model.kernel[...]

    def work():
        optimizer.update(model, nnx.grad(lambda model: model(jnp.ones(2)).sum())(model))

    assert samebits.check(work).verdict == "identical"
    assert (model.kernel[...] == before).all()
