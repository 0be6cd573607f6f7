"""The CNN of `workload.py` in TensorFlow and in JAX, run a step at a time in the same way."""

import sys
import time

import numpy as np

WIDTHS = 32, 32, 64, 64, 128, 128
generator = np.random.default_rng(0)
BATCH = generator.normal(size=(32, 32, 32, 3)).astype("float32")
LABELS = generator.integers(10, size=32)


def in_tensorflow(is_compiled):
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    layers = [keras.Input(BATCH.shape[1:])]
    for nth, width in enumerate(WIDTHS):
        layers += [keras.layers.Conv2D(width, 3, padding="same"), keras.layers.BatchNormalization()]
        layers += [keras.layers.ReLU(), *[keras.layers.MaxPool2D()] * (nth % 2)]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(10)]
    model, optimizer = keras.Sequential(layers + head), keras.optimizers.AdamW()

    def train(batch, labels):
        with tf.GradientTape() as tape:
            scores = model(batch, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, scores))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    train = tf.function(train) if is_compiled else train
    return lambda: train(tf.constant(BATCH), tf.constant(LABELS))


def in_jax(is_compiled):
    import jax
    import optax
    from flax import linen as nn

    class Network(nn.Module):
        @nn.compact
        def __call__(self, x):
            for nth, width in enumerate(WIDTHS):
                x = nn.relu(nn.BatchNorm(use_running_average=False)(nn.Conv(width, (3, 3))(x)))
                x = nn.max_pool(x, (2, 2), (2, 2)) if nth % 2 else x
            return nn.Dense(10)(x.mean((1, 2)))

    model, optimizer = Network(), optax.adamw(1e-3)
    variables = model.init(jax.random.key(0), BATCH)
    state = [variables["params"], optimizer.init(variables["params"])]

    def loss_of(params, batch, labels):
        scores, _ = model.apply(variables | {"params": params}, batch, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean()

    def train(params, moments, batch, labels):
        updates, moments = optimizer.update(
            jax.grad(loss_of)(params, batch, labels), moments, params
        )
        return optax.apply_updates(params, updates), moments

    train = jax.jit(train) if is_compiled else train

    def step():
        state[:] = jax.block_until_ready(train(*state, BATCH, LABELS))

    return step


if __name__ == "__main__":
    framework, mode = sys.argv[1].split("-")
    step = {"tf": in_tensorflow, "jax": in_jax}[framework](mode == "compiled")
    for _ in sys.stdin:
        began = time.perf_counter()
        step()
        print(time.perf_counter() - began, flush=True)
