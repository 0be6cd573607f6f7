"""The sources of chance that are TensorFlow's own, and the words for them."""

from samebits.causes.sources import KnownSource

UNORDERED_STAGE = KnownSource(
    "an unordered tf.data stage",
    "this line lets `tf.data` hand over elements in the order in which they are ready",
    "remove `deterministic=False`",
    doubt="lets `tf.data` hand over elements in any order",
    is_likely=True,
)
STATEFUL_STAGE = KnownSource(
    "a stateful tf.data stage",
    "the parallel calls of this `tf.data` stage race for the state of its random operations",
    "use `stateless_` random operations with a seed for each element, from `enumerate()`, or "
    "remove `num_parallel_calls`",
    doubt="runs random operations in parallel",
    is_likely=True,
    is_serial_when_held=True,
)
PYTHON_STAGE = KnownSource(
    "a tf.data stage that runs Python",
    "the parallel calls of this `tf.data` stage race for the state of its Python code",
    "give each element a generator of its own, seeded from its index in `enumerate()`, or "
    "remove `num_parallel_calls`",
    is_invasive=True,
    is_likely=True,
    is_serial_when_held=True,
)
GENERATOR = KnownSource(
    "tf.random.Generator",
    "this line creates a generator from the system's entropy",
    "use `tf.random.Generator.from_seed(0)`",
)

SOURCES = UNORDERED_STAGE, STATEFUL_STAGE, PYTHON_STAGE, GENERATOR
