"""Small training programs, whose words on the command line each change one thing."""

DATA = """
import sys
import numpy as np
on = set(sys.argv[1:]).__contains__
rng = np.random.default_rng(1 if on("seed") else 0)
shapes = {"w1": (12, 32), "b1": 32, "w2": (32, 4), "b2": 4}
start = {k: rng.normal(size=s).astype("f") * 0.3 * ("w" in k) for k, s in shapes.items()}
rng = np.random.default_rng(3 if on("data") else 2)
xs, ys = rng.normal(size=(6, 32, 12)).astype("f"), rng.normal(size=(6, 32, 4)).astype("f")
eps, decay = 1e-5 if on("eps") else 1e-8, 0.02 if on("decay") else 0.01
"""

JAX = (
    DATA
    + """
import jax, jax.numpy as jnp
def rate(step): return 0.05 * 0.9 ** jnp.maximum(step - 3 + on("schedule"), 0)
def loss_of(params, x, y):
    if on("order"): x, y = x[::-1], y[::-1]
    if on("half"): params, x = jax.tree.map(lambda a: a.astype("bfloat16"), (params, x))
    h = x @ params["w1"] + params["b1"]
    h = jax.nn.relu(h) if on("relu") else jax.nn.gelu(h, approximate=on("tanh"))  # gelu
    return jnp.mean(((h @ params["w2"] + params["b2"]).astype("float32") - y) ** 2)  # loss
slope = jax.value_and_grad(loss_of)
if on("inner"): slope = jax.jit(slope)
if not on("sgd"):
    import optax
    adam = optax.adamw(rate, eps=eps, weight_decay=decay)
    adam = optax.chain(optax.clip_by_global_norm(0.5), adam) if on("clip") else adam
def train(params, state, x, y):
    if on("scan"):
        def turn(total, batch): return jax.tree.map(jnp.add, total, slope(params, *batch)), None
        zeros = jax.tree.map(jnp.zeros_like, (0.0, params))
        total, _ = jax.lax.scan(turn, zeros, (x.reshape(4, 8, -1), y.reshape(4, 8, -1)))
        loss, grads = jax.tree.map(lambda a: a / 4, total)
    elif on("split"):
        parts = slope(params, x[:16], y[:16]), slope(params, x[16:], y[16:])
        loss, grads = jax.tree.map(lambda a, b: (a + b) / 2, *parts)
    else:
        loss, grads = slope(params, x, y)
    if on("sgd"):
        lr = rate(state)
        params = jax.tree.map(lambda p, g: p - lr * g - lr * decay * p, params, grads)  # sgd
        return params, state + 1, loss
    updates, state = adam.update(grads, state, params)
    return optax.apply_updates(params, updates), state, loss  # update
if on("jit"): train = jax.jit(train, donate_argnums=0)
params = start if on("numpy") else jax.tree.map(jnp.array, start)
state = jnp.int32(0) if on("sgd") else adam.init(params)
for x, y in zip(xs, ys):
    params, state, loss = train(params, state, x, y)
    print(float(loss))
"""
)

TAPE = (
    DATA
    + """
import tensorflow as tf
params = {name: tf.Variable(value, name=name) for name, value in start.items()}
weights, count = list(params.values()), tf.Variable(0.0, trainable=False)
def slope(x, y):
    if on("order"): x, y = x[::-1], y[::-1]
    with tf.GradientTape() as tape:
        kind = "bfloat16" if on("half") else "float32"
        x, w1, b1, w2, b2 = (tf.cast(a, kind) for a in (x, *weights))
        h = tf.nn.gelu(x @ w1 + b1, approximate=on("tanh"))  # gelu
        loss = tf.reduce_mean((tf.cast(h @ w2 + b2, "float32") - y) ** 2)  # loss
    return [loss, *tape.gradient(loss, weights)]
if on("inner"): slope = tf.function(slope)
def train(x, y):
    if on("split"):
        loss, *grads = [(a + b) / 2 for a, b in zip(slope(x[:16], y[:16]), slope(x[16:], y[16:]))]
    else:
        loss, *grads = slope(x, y)
    if on("clip"): grads, _ = tf.clip_by_global_norm(grads, 0.5)
    lr = 0.05 * 0.9 ** tf.maximum(count - 3 + float(on("schedule")), 0)
    count.assign_add(1)
    for weight, grad in zip(weights, grads):
        weight.assign_sub(lr * (grad + decay * weight))  # update
    return loss
if on("function") or on("xla"): train = tf.function(train, jit_compile=on("xla"))
for x, y in zip(xs, ys):
    print(float(train(tf.constant(x), tf.constant(y))))
"""
)

FIT = (
    DATA
    + """
import keras
from keras import layers
keras.utils.set_random_seed(int(on("seed")))
if on("half"): keras.mixed_precision.set_global_policy("mixed_bfloat16")
if on("float16"): keras.mixed_precision.set_global_policy("mixed_float16")
model = keras.Sequential([
    keras.Input((12,)),
    layers.Dense(32, name="first"),
    layers.BatchNormalization(momentum=0.9 if on("momentum") else 0.99, name="norm"),
    layers.Activation(lambda h: keras.activations.gelu(h, approximate=on("tanh"))),
    layers.Dropout(0.1 * on("dropout")),
    layers.Dense(4, name="last", dtype="float32"),
])
adam = keras.optimizers.AdamW(
    0.01, decay, epsilon=10 * eps, global_clipnorm=0.5 if on("clip") else None,
    gradient_accumulation_steps=2 if on("saving") else None,
)
model.compile(adam, "mse", jit_compile=on("xla"), run_eagerly=on("eager"),
    steps_per_execution=2 if on("several") else 1)
x, y, size = xs.reshape(-1, 12), ys.reshape(-1, 4), 16 if on("saving") else 32
model.fit(x, y, batch_size=size, shuffle=False, verbose=0)  # fit
"""
)
