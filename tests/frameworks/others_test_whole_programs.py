"""Faulty programs, through the real check."""

import json
from importlib import resources, util

import pytest


def found(report):
    return [(f["cause"], f["line"], f["confidence"]) for f in report["findings"]]


def assert_fixed(project, report, cause, env=None):
    assert found(report) == [(cause, project.line("guilty"), "confirmed")], report
    assert report["fix"]["verified"], report["notes"]
    first, second = (project.run(*report["fix"]["command"], env=env) for _ in range(2))
    assert first.stdout == second.stdout != "" and first.returncode == 0


def test_pytorch_is_not_installed():
    assert util.find_spec("torch") is None


def test_the_demo_explains_gradients_that_differ_after_an_equal_forward_pass(project):
    done = project.run("samebits", "demo", "gradients", "--json", "r.json", "--html", "r.html")
    assert done.returncode == 0, done.stderr
    report = json.loads((project.folder / "r.json").read_text())
    lines = (resources.files("samebits") / "examples" / "gradients.py").read_text().splitlines()
    first, (finding,) = report["first_difference"], report["findings"]
    assert (first["op"], first["phase"], first["compiled_call"]) == (
        "tf::AddN",
        "backward",
        "train",
    )
    assert "features @ heads" in lines[first["line"] - 1]
    assert finding["cause"] == "hash-order" and "set(SENSORS)" in lines[finding["line"] - 1]
    (gradient,) = first["gradients"]
    assert (gradient["variable"], gradient["elements"]) == ("trunk", 16 * 32)
    assert gradient["differing"] > 0 and 0 < gradient["largest"] < 1e-4
    assert first["forward_matched"] and report["fix"]["verified"]
    for text in done.stdout, (project.folder / "r.html").read_text():
        assert "the forward pass matched" in text and "in the gradient of trunk" in text


def test_a_graph_built_in_set_order(project):
    project.write("""
        import numpy as np, tensorflow.compat.v1 as tf
        tf.disable_v2_behavior()
        rng, tasks = np.random.default_rng(0), list("abcdefgh")
        starts = {task: rng.normal(size=(16, 2)).astype("f") for task in tasks}
        x = tf.placeholder(tf.float32, [None, 8])
        trunk = tf.get_variable("trunk", initializer=rng.normal(size=(8, 16)).astype("f"))
        hidden, outputs = tf.tanh(x @ trunk), {}
        for task in set(tasks):  # guilty
            outputs[task] = hidden @ tf.Variable(starts[task])  # branch
        loss = tf.reduce_mean(tf.concat([outputs[task] for task in tasks], 1) ** 2)
        # A small rate would often round the gradients' difference away.
        train, start = tf.train.AdamOptimizer(0.5).minimize(loss), tf.global_variables_initializer()
        tf.get_default_graph().finalize()
        with tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=1)) as session:
            session.run(start)
            for _ in range(4):
                session.run(train, {x: rng.normal(size=(32, 8))})
            print(session.run(trunk).tolist())
    """)
    report = project.check()
    assert_fixed(project, report, "hash-order")
    first = report["first_difference"]
    assert (first["op"], first["line"]) == ("tf::AddN", project.line("branch"))
    assert [gradient["variable"] for gradient in first["gradients"]] == ["trunk"]
    assert (first["location"], report["compared"]["steps"]) == ("approximate", 4)


def test_keras_takes_its_seeds_from_python(project):
    project.write("""
        import os
        os.environ["KERAS_BACKEND"] = "jax"
        import keras, numpy as np
        np.random.seed(0)
        layer = keras.layers.Dense(1)  # guilty
        model = keras.Sequential([keras.Input((4,)), layer])
        model.compile("sgd", "mse")
        model.fit(np.random.rand(16, 4), np.ones(16), batch_size=8, verbose=0)
        print(model.get_weights()[0].tolist())
    """)
    report = project.check()
    assert_fixed(project, report, "unseeded-rng")
    assert "keras.utils.set_random_seed" in report["findings"][0]["advice"]


def test_a_parallel_stage_is_blamed_rather_than_fit(project):
    project.write("""
        import itertools, time
        import keras, numpy as np, tensorflow as tf
        keras.utils.set_random_seed(0)
        counter, delays = itertools.count(), open("/dev/urandom", "rb")

        def tag(x):
            time.sleep(delays.read(1)[0] / 30_000)
            return x + np.float32(next(counter))

        def load(x):
            return tf.ensure_shape(tf.numpy_function(tag, [x], tf.float32), [4]), x[0]

        data = tf.data.Dataset.from_tensor_slices(np.random.rand(64, 4).astype("f"))
        data = data.map(lambda x: x * 2, num_parallel_calls=4)
        data = data.map(load, num_parallel_calls=8)  # guilty
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        model.fit(data.batch(16), verbose=0)
        print(model.get_weights()[0].tolist())
    """)
    report = project.check()
    assert_fixed(project, report, "scheduling-order")
    assert report["first_difference"]["phase"] == "data"


def test_a_race_inside_a_function_is_named_at_its_line(project):
    project.write("""
        import numpy as np, tensorflow as tf
        tf.config.threading.set_intra_op_parallelism_threads(4)
        rng, table = np.random.default_rng(0), tf.Variable(np.zeros((200, 128), "f"))

        @tf.function
        def add(rows, values):
            table.scatter_add(tf.IndexedSlices(tf.tanh(values), rows))  # guilty

        for _ in range(6):
            add(rng.integers(200, size=50_000), rng.random((50_000, 128), "f"))
        print(table.numpy().tolist())
    """)
    report = project.check()
    assert_fixed(project, report, "racy-kernel")
    assert report["findings"][0]["op"] == "tf::ResourceScatterAdd"


@pytest.mark.parametrize("wrapper", ["jax.jit", pytest.param("same", marks=pytest.mark.exhaustive)])
def test_flax_heads_in_set_order(project, wrapper):
    project.write(f"""
        import jax, jax.numpy as jnp, optax
        from flax import linen as nn
        TASKS, same = list("abcdefgh"), lambda function: function

        class Heads(nn.Module):
            @nn.compact
            def __call__(self, x):
                hidden, outputs = nn.Dense(16, name="trunk")(x), {{}}
                for task in set(TASKS):  # guilty
                    outputs[task] = nn.Dense(2, name=task)(hidden)  # branch
                return jnp.stack([outputs[task] for task in TASKS])

        x, optimizer = jnp.linspace(-1, 1, 64).reshape(8, 8), optax.sgd(0.1)
        params = Heads().init(jax.random.key(0), x)

        def loss_of(params):
            return jax.vmap(jnp.var)(Heads().apply(params, x)).sum()

        @{wrapper}
        def train(params):
            updates, _ = optimizer.update(jax.grad(loss_of)(params), optimizer.init(params))
            return optax.apply_updates(params, updates)

        for _ in range(3):
            params = train(params)
        print(params["params"]["trunk"]["kernel"].tolist())
    """)
    report = project.check()
    assert_fixed(project, report, "hash-order")
    first = report["first_difference"]
    assert (first["phase"], first["line"]) == ("backward", project.line("branch"))
    assert first["forward_matched"] and report["compared"]["steps"] == 3
    assert {g["variable"].split("'")[3] for g in first["gradients"]} == {"trunk"}


def test_a_host_buffer_that_is_refilled_too_soon(project):
    project.write("""
        import jax, jax.numpy as jnp, numpy as np
        # JAX reads memory that is aligned like this in place, when it gets round to it.
        memory = np.zeros(256 * 256 + 16, "f")
        batch = memory[-memory.ctypes.data % 64 // 4 :][: 256 * 256].reshape(256, 256)

        @jax.jit(donate_argnums=0)
        def mix(state, batch):
            return jax.lax.fori_loop(0, 20, lambda _, x: jnp.tanh(x @ x.T / 9), state) + batch

        state, rng = jnp.eye(256), np.random.default_rng(0)
        for _ in range(40):
            batch[:] = rng.normal(size=256)
            state = mix(state, batch)  # guilty
            total = state.sum() if _ == 0 else total + state.sum()
        print(total.item())
    """)
    report = project.check()
    assert_fixed(project, report, "scheduling-order")


def test_a_pytorch_loader_that_feeds_jax(project, with_torch):
    project.write("""
        import jax, jax.numpy as jnp, torch
        data = torch.linspace(0, 1, 256).view(64, 4)
        step = jax.jit(lambda w, x: w - 0.1 * jax.grad(lambda w: jnp.sin(x @ w).sum())(w))
        weights = jnp.ones((4, 2))
        for batch in torch.utils.data.DataLoader(data, 8, shuffle=True):  # guilty
            weights = step(weights, batch.numpy())
        print(weights.tolist())
    """)
    report = project.check(env=with_torch)
    assert_fixed(project, report, "unseeded-rng", with_torch)
    assert report["compared"]["steps"] == 8
