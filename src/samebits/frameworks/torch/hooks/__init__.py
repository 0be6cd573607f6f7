"""What each cause needs from PyTorch: one module a cause, named after it.

Each offers `attach(inside, session, tracer)`. There is no tracer at the steps level, nor under
`samebits run`, so a pin must work without one.
"""
