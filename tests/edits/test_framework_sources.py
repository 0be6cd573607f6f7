"""The patches for the sources of chance that are one framework's own."""

import pytest
from editing import changed_lines, patches, use

from samebits.frameworks.jax.sources import HOST_BUFFER
from samebits.frameworks.tensorflow import sources as tf
from samebits.frameworks.torch.sources import RESEEDING, UNORDERED_LOADER

ORDER, RNG = "scheduling-order", "unseeded-rng"
TORCH, TF = "import torch\ntorch.manual_seed(3)\n", "import tensorflow as tf\n"


def added(patch):
    return [line[1:] for line in changed_lines(patch) if line[0] == "+" and line[1:]]


@pytest.mark.parametrize(
    ("cause", "known", "source", "lines"),
    [
        (
            ORDER,
            UNORDERED_LOADER,
            "loader = DataLoader(data, in_order=False, num_workers=2)  # <-",
            ["loader = DataLoader(data, num_workers=2)"],
        ),
        (
            ORDER,
            UNORDERED_LOADER,
            "options = {'in_order': False}\nloader = DataLoader(data, **options)  # <-",
            ["options = {'in_order': True}"],
        ),
        (RNG, RESEEDING, TORCH + "torch.seed()  # <-", []),
        (RNG, RESEEDING, "import torch\ntorch.seed()  # <-", ["torch.manual_seed(0)"]),
        (RNG, RESEEDING, TORCH + "g = torch.Generator()\ng.seed()  # <-", ["g.manual_seed(4)"]),
        (
            RNG,
            RESEEDING,
            TORCH + "for i in range(2):\n    used = g.seed()  # <-",
            ["used = g.manual_seed(4 + i).initial_seed()"],
        ),
        (
            ORDER,
            tf.UNORDERED_STAGE,
            "data = data.map(f, num_parallel_calls=4, deterministic=False)  # <-",
            ["data = data.map(f, num_parallel_calls=4)"],
        ),
        (
            ORDER,
            tf.UNORDERED_STAGE,
            "options.deterministic = False\ndata = data.with_options(options)  # <-",
            ["options.deterministic = True"],
        ),
        (
            ORDER,
            tf.PYTHON_STAGE,
            "d = (\n  data.map(f, num_parallel_calls=4)  # <-\n  .map(g, num_parallel_calls=4)\n)",
            ["data.map(f)"],
        ),
        (
            RNG,
            tf.GENERATOR,
            TF + "g = tf.random.Generator.from_non_deterministic_state()  # <-",
            ["g = tf.random.Generator.from_seed(0)"],
        ),
        (
            RNG,
            tf.GENERATOR,
            TF + "for i in range(2):\n  tf.random.Generator.from_non_deterministic_state()  # <-",
            ['tf.random.Generator.from_key_counter(key=i, counter=[0, 0], alg="philox")'],
        ),
        (
            RNG,
            tf.GENERATOR,
            TF + "g = tf.random.get_global_generator()  # <-",
            ["tf.random.set_global_generator(tf.random.Generator.from_seed(0))"],
        ),
    ],
)
def test_the_first_candidate(cause, known, source, lines):
    assert added(patches(source + "\n", cause, source=known.name)[0]) == lines


def test_a_loaders_worker_keeps_the_seed_that_pytorch_gave_it():
    source = "import torch\ndef start(worker):\n    np.random.seed(torch.seed() % 2**32)  # <-\n"
    patch = patches(source, RNG, [use(role="loader")], source=RESEEDING.name)[0]
    assert added(patch) == ["np.random.seed(torch.initial_seed() % 2**32)"]


STAGE = """
    import tensorflow as tf

    def augment(image, label):
        image = tf.image.random_brightness(image, 0.2)
        return {}, label

    data = data.map(augment, num_parallel_calls=4)  # <-
    """


def test_a_parallel_stage_gets_a_seed_for_each_element_and_operation():
    source = STAGE.format("image + tf.random.uniform([], 0, 1)")
    first, *_, last = patches(source, ORDER, source=tf.STATEFUL_STAGE.name)
    assert added(first) == [
        "def augment(image, label, seeds):",
        "image = tf.image.stateless_random_brightness(image, 0.2, seed=seeds[0])",
        "return image + tf.random.stateless_uniform([], seeds[1], 0, 1), label",
        "element_seeds = tf.data.Dataset.random(0, rerandomize_each_iteration=True)"
        ".batch(2).batch(2)",
        "data = tf.data.Dataset.zip((data, element_seeds))"
        ".map(lambda item, seeds: augment(*item, seeds), num_parallel_calls=4)",
    ]
    assert not first.notes
    assert added(last) == ["data = data.map(augment)"] and "slower" in last.notes[0]


@pytest.mark.parametrize(
    "draw", ["[tf.random.normal([]) for _ in 'ab']", "tf.random.shuffle(image)"]
)
def test_draws_that_cannot_each_have_a_seed_leave_only_the_serial_stage(draw):
    (patch,) = patches(STAGE.format(draw), ORDER, source=tf.STATEFUL_STAGE.name)
    assert added(patch) == ["data = data.map(augment)"]


def test_jax_gets_a_copy_of_the_buffer_alone():
    source = """
        import numpy as np

        def batches():
            images = np.zeros(8)
            for labels in table:
                images[:] = labels
                yield {"x": images, "y": labels}

        scratch = np.empty(8)
        for batch in batches():
            np.take(table, rows, out=scratch)
            params = step(params, batch, scratch[:4])  # <-
        """
    assert added(patches(source, ORDER, source=HOST_BUFFER.name)[0]) == [
        'yield {"x": images.copy(), "y": labels}',
        "params = step(params, batch, scratch[:4].copy())",
    ]
