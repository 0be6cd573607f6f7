"""Trains one head for each sensor on a shared trunk. The loss agrees; the gradients do not."""

import zlib

import tensorflow as tf

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.experimental.enable_op_determinism()
tf.random.set_seed(0)

SENSORS = ["current", "flow", "load", "noise", "speed", "strain", "torque", "voltage"]
readings = tf.random.normal([128, 16])
targets = tf.random.normal([len(SENSORS), 128, 1])
trunk = tf.Variable(tf.random.normal([16, 32], stddev=0.3), name="trunk")
heads = {name: tf.Variable(tf.random.normal([32, 1]), name=name) for name in SENSORS}


def train() -> tuple[tf.Tensor, tf.Tensor]:
    """Take one step, and return the loss and the trunk's gradient."""
    with tf.GradientTape() as tape:
        features = tf.tanh(readings @ trunk)
        outputs = {}
        for name in set(SENSORS):
            outputs[name] = features @ heads[name]
        loss = tf.reduce_mean((tf.stack([outputs[name] for name in SENSORS]) - targets) ** 2)
    weights = [trunk, *heads.values()]
    gradients = tape.gradient(loss, weights)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.assign_sub(0.05 * gradient)
    return loss, gradients[0]


compiled = tf.function(train)
for step in range(5):
    loss, gradient = compiled()
    print(f"step {step}  loss {float(loss):.9f}  gradient {zlib.crc32(gradient.numpy()):08x}")
