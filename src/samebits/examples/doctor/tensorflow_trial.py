"""Uses each of TensorFlow's hooks once, and prints which."""

import tensorflow as tf

weight = tf.Variable([1.0, 2.0])
with tf.GradientTape() as tape:
    loss = tf.reduce_sum(weight * weight)
tf.keras.optimizers.SGD().apply_gradients([(tape.gradient(loss, weight), weight)])
loss.numpy()
print("operations", "backward passes", "optimizer steps", "values read", sep="\n")
