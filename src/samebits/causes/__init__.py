"""One package a cause.

Its `inside.py` runs in the user's process, where `Inside(session)` watches, holds and varies the
cause. Its `explain.py` runs in ours, where `EXPLAINER` turns sightings into suspects and findings.
"""
