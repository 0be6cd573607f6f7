"""One package a cause.

Its `inside.py` runs in the user's process, where `Inside(session)` watches, pins and varies the
cause. Its `explain.py` runs in ours, where `Explainer` turns sightings into suspects and advice.
"""
