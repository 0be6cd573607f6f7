"""Carries out runs and decides nothing: an `Experiment` goes in, and a `Trace` comes out."""
