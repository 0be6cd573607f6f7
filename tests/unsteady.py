"""Installs a small library whose results vary from equal arguments, beyond the reach of any pin."""

SOURCE = """
import _random, os, sys
import numpy as np

_chance = _random.Random()  # seeded in C, as a compiled library would be

def shuffled(rows):
    return rows[np.argsort([_chance.random() for _ in rows])]

def noisy(value):
    return value + _chance.random()

def nudge(array, count=40):
    ulps = [_chance.getrandbits(3) for _ in range(count)]
    array[:count] += np.spacing(array[:count]) * ulps

def noisy_above(value, limit):
    return noisy(value) if value > limit else float(value)

def noisy_on_threads(value):
    return value if os.environ.get("OMP_NUM_THREADS") == "1" else noisy(value)

def noisy_unless(is_lucky):
    return 1.0 if is_lucky else noisy(1.0)

def is_traced():
    return sys.gettrace() is not None

def keys():
    return {f"key {_chance.getrandbits(40)}": 1 for _ in range(5)}

def steady(value):
    return value * 2

def call(function, value):
    return function(noisy(value))

def write(path):
    with open(path, "w") as file:
        file.write(str(_chance.random()))

def lazily(rows):
    yield from shuffled(rows)

class Model:
    def fit(self, rows):
        self.weights_ = noisy(rows)
        return self

    def predict(self, rows):
        return rows * self.weights_
"""


def install(folder):
    """Return the folder to put on the path. Its name is what makes the module a library's."""
    packages = folder / "site-packages"
    packages.mkdir(exist_ok=True)
    (packages / "wobbly.py").write_text(SOURCE)
    return packages


def places(report):
    return [(finding["cause"], finding["line"]) for finding in report["findings"]]
