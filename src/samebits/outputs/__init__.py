"""Turns what a run printed and wrote into digests that leave its bookkeeping out.

`collect.py` is the way in. It runs in samebits's own process, once the run has ended.
"""
