"""What each cause needs from JAX: one module a cause, named after it.

Each offers `attach(inside, session, calls)`. There are no `calls` under `samebits run`, so a pin
must work without them.
"""
