"""The patch for a parallel `tf.data` stage, run in TensorFlow."""

from editing import patches, text_of

from samebits.frameworks.tensorflow.sources import GENERATOR, STATEFUL_STAGE


def results_of(patch):
    exec(text_of(patch), variables := {})
    return variables["results"]


def test_each_operation_element_and_epoch_has_its_own_draw():
    source = """
        import tensorflow as tf

        def augment(x, label):
            return tf.random.uniform([], 0, 1, tf.float64), tf.random.uniform([], dtype=tf.float64)

        data = tf.data.Dataset.from_tensor_slices(([0] * 20, [0] * 20))
        data = data.map(augment, num_parallel_calls=4)  # <-
        results = [float(value) for epoch in range(3) for pair in data for value in pair]
        """
    patch = patches(source, "scheduling-order", source=STATEFUL_STAGE.name)[0]
    assert "num_parallel_calls=4" in text_of(patch)
    first = results_of(patch)
    assert first == results_of(patch) and len(set(first)) == len(first) == 120


def test_the_streams_of_several_generators_do_not_overlap():
    source = """
        import tensorflow as tf

        results = []
        for i in range(3):
            generator = tf.random.Generator.from_non_deterministic_state()  # <-
            results += generator.uniform([20], dtype=tf.float64).numpy().tolist()
        """
    patch = patches(source, "unseeded-rng", source=GENERATOR.name)[0]
    first = results_of(patch)
    assert first == results_of(patch) and len(set(first)) == 60
