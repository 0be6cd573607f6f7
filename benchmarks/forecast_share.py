"""A recorded step with the forecast over one without it. They take turns, in one process."""

import statistics
import time

from workload import training_step

import samebits
from samebits.frameworks.torch.recording.forecast import Forecast

STEPS = {"mlp": 500, "cnn": 15, "transformer": 15}
is_on = True


def switchable(name):
    examine = getattr(Forecast, name)
    setattr(
        Forecast,
        name,
        lambda self, op, run, call: examine(self, op, run, call) if is_on else run(call),
    )


def measure(workload, ratios):
    global is_on
    step = training_step(workload, "cpu")
    for _ in range(STEPS[workload]):
        seconds = {}
        for is_on in True, False:
            began = time.perf_counter()
            step()
            seconds[is_on] = time.perf_counter() - began
        ratios.append(seconds[True] / seconds[False])


switchable("_examine")
switchable("_examine_above_autograd")
for workload in STEPS:
    ratios = []
    samebits.check(lambda workload=workload, ratios=ratios: measure(workload, ratios))
    print(f"{workload:12}{'forecast':22}{statistics.median(ratios):.2f}", flush=True)
