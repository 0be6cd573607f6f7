"""What each cause needs from TensorFlow: one module a cause, named after it.

Each offers `attach(inside, session, tracer)`. There is no tracer under `samebits run`, so a pin
must work without one.
"""
