"""Kernels that are chosen by timing them, which may come out otherwise in each process."""
