"""Decides which run a check needs next, and what the runs mean. It starts and writes nothing.

A plan is a generator. It yields an `Experiment`, is sent the run's `Trace` or is thrown a
`RunError`, and in the end returns its result. `plan.py` holds the plan of a whole check.
"""
