"""Recording leaves the program's bits, memory and files alone, and refuses what it cannot see."""

import json
import sys
from importlib import util

import pytest
from workspace.protected import Protected

MODELS = """
    import os, zlib
    import keras, numpy as np
    from keras import layers
    keras.utils.set_random_seed(0)
    x, y = np.random.rand(24, 8, 4).astype("f"), np.random.rand(24, 1)
    bodies = {
        "mlp": lambda: [layers.Flatten(), layers.Dense(16, "relu"), layers.Dropout(0.2)],
        "cnn": lambda: [layers.Conv1D(8, 3), layers.BatchNormalization(), layers.Flatten()],
        "lstm": lambda: [layers.LSTM(8)],
    }
    for name, body in bodies.items():
        model = keras.Sequential([keras.Input((8, 4)), *body(), layers.Dense(1)])
        model.compile("adam", "mse", **eval(os.environ["OPTIONS"]))
        model.fit(x, y, batch_size=8, verbose=0)
        print(name, [zlib.crc32(weight.tobytes()) for weight in model.get_weights()])
"""


@pytest.mark.parametrize(
    ("back_end", "options"),
    [
        ("tensorflow", {}),
        ("tensorflow", {"run_eagerly": True}),
        ("tensorflow", {"jit_compile": True}),
        ("jax", {}),
        ("torch", {}),
    ],
    ids=str,
)
def test_a_recorded_fit_has_the_bits_of_a_plain_one(project, with_torch, back_end, options):
    project.write(MODELS)
    env = {"KERAS_BACKEND": back_end, "OPTIONS": repr(options), "TF_NUM_INTEROP_THREADS": "1"}
    env |= with_torch if back_end == "torch" else {}
    plain = project.run("python", "train.py", env=env)
    assert len(plain.stdout.splitlines()) == 3, plain.stderr
    for trace, level in ("a", "ops"), ("b", "steps"):
        done = project.run("samebits", "record", "-o", trace, "--level", level, "train.py", env=env)
        assert done.stdout == plain.stdout, done.stderr
    report = project.report("diff", "a", "b")
    assert (report["verdict"], report["compared"]["steps"]) == ("identical", 9), report


def test_diff_stops_at_a_compiled_boundary_and_says_so(project):
    project.write("""
        import os, jax, jax.numpy as jnp
        RATE = float(os.environ["RATE"])
        step = jax.jit(lambda w: w - RATE * jax.grad(lambda w: jnp.sin(w).sum())(w))
        weights = jnp.ones(3)
        for _ in range(5):
            weights = step(weights)  # call
    """)
    for rate in "0.1", "0.2":
        project.record(rate, "--steps", "3", "train.py", env={"RATE": rate})
    report = project.report("diff", "0.1", "0.2")
    first = report["first_difference"]
    assert (first["line"], first["location"]) == (project.line("call"), "boundary")
    assert (report["compared"]["steps"], report["complete"]) == (3, False)
    assert "stops at the boundary" in project.run("samebits", "diff", "0.1", "0.2").stdout


def test_a_callback_on_jaxs_own_thread_does_not_stall_the_recording(project):
    project.write("""
        import jax, jax.numpy as jnp
        slow = jax.jit(lambda x: jax.lax.fori_loop(0, 30, lambda _, y: jnp.tanh(y @ y), x))
        show = jax.jit(lambda x: jax.debug.callback(lambda y: print(float(y)), x.mean()) or x)
        for _ in range(3):
            show(slow(jnp.ones((300, 300))))
        jax.effects_barrier()
    """)
    assert project.run("samebits", "record", "-o", "trace", "train.py").stdout == "1.0\n" * 3


def test_memory_does_not_grow_with_the_run(project):
    project.write("""
        import gc, sys, jax, jax.numpy as jnp, numpy as np, tensorflow as tf
        v, w = tf.Variable(tf.ones([4, 4])), jnp.ones((4, 4))
        update = jax.jit(lambda w, x: w - jax.grad(lambda w: jnp.sin(x @ w).sum())(w))
        apply = tf.function(lambda gradient: v.assign_sub(gradient))

        def train(steps):
            global w
            for step in range(steps):
                x = np.full((4, 4), step, "f")
                with tf.GradientTape() as tape:
                    loss = tf.reduce_sum(tf.sin(x @ v))
                apply(tape.gradient(loss, v))
                w = update(w, x) * 0.5
            gc.collect()
            return sys.getallocatedblocks()

        before = train(600)
        print(train(4000) - before)
    """)
    done = project.run("samebits", "record", "-o", "trace", "train.py")
    assert int(done.stdout) < 4000, done.stderr


def test_files_that_tensorflow_writes_itself_are_restored(project, home):
    project.write("""
        import tensorflow as tf
        saved = tf.train.Checkpoint(value=tf.Variable([1.0, 2.0]))
        saved.write("model")
        with tf.io.gfile.GFile("notes.txt", "w") as file:
            file.write("new")
        tf.io.write_file(tf.constant("image.png"), "new")
        tf.io.gfile.rename("notes.txt", "renamed.txt", overwrite=True)
        tf.io.gfile.rmtree("logs")
    """)
    names = "model.index", "model.data-00000-of-00001", "notes.txt", "image.png", "renamed.txt"
    paths = [project.write("mine", name) for name in (*names, "logs/old/events")]
    assert project.check()["verdict"] == "identical"
    assert [path.read_text() for path in paths] == ["mine"] * len(paths)
    Protected(project.folder, is_preloaded=False).run(sys.executable, "train.py")
    assert [path.read_text() for path in paths] == ["mine"] * len(paths)


def test_the_order_of_tensorflows_own_listings_is_varied(project):
    for number in range(4):
        project.write("", f"shards/{number}")
    project.write("""
        import tensorflow as tf
        print(tf.constant([int(name[-1]) for name in tf.io.gfile.glob("shards/*")]))
    """)
    assert project.check("--quick", "--vary", "fs-order")["verdict"] == "diverged"


def test_a_version_that_lacks_a_hook_is_refused(project):
    real = util.find_spec("jax").submodule_search_locations[0]
    project.write(
        f"""
        __path__, __file__ = [{real!r}], {real + "/__init__.py"!r}
        exec(compile(open(__file__).read(), __file__, "exec"))
        import sys
        del sys.modules["jax._src.pjit"]._get_fastpath_data
        """,
        "jax/__init__.py",
    )
    project.write("import jax, time; time.sleep(600)")
    report = project.check()
    assert report["verdict"] == "inconclusive"
    assert "cannot follow jax" in report["reason"] and "_get_fastpath_data" in report["reason"]


@pytest.mark.parametrize(
    "source",
    [
        """
        import jax
        from jax._src import pjit
        pjit._get_fastpath_data = __import__("inspect").unwrap(pjit._get_fastpath_data)
        print(jax.numpy.ones(3))
        """,
        """
        import tensorflow as tf
        from tensorflow.python.eager import context
        context.context().op_callbacks.clear()
        print(tf.ones(3))
        """,
    ],
    ids=["jax", "tensorflow"],
)
def test_a_hook_that_does_not_fire_is_noticed(project, source):
    project.write(source)
    done = project.run("samebits", "check", "--json", "-", "train.py")
    assert done.returncode == 2 and "go by unseen" in json.loads(done.stdout)["reason"]


def test_the_default_pins_seed_everything_and_keep_the_streams_apart(project):
    project.write("""
        import keras, tensorflow as tf
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            print(session.run(tf.random.uniform([])))
        print(float(tf.random.uniform([])), float(tf.random.uniform([])))
        print(float(tf.function(lambda: tf.random.uniform([]))()))
        print(float(tf.random.get_global_generator().uniform([])))
        print(float(keras.random.uniform([])))
        inner = tf.function(lambda: tf.ones([300, 300]) @ tf.ones([300, 300]))
        tf.function(lambda: tf.py_function(inner, [], tf.float32))()  # needs a second thread
        print(int(next(iter(tf.data.Dataset.range(10**5).shuffle(10**5)))))
    """)
    first, second = (project.run("samebits", "run", "train.py") for _ in range(2))
    assert first.stdout == second.stdout and len(set(first.stdout.split())) == 7, first.stderr
