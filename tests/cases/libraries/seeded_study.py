"""Minimise a bumpy function, and keep the table of trials."""
import hashlib
import math

import optuna


def objective(trial):
    x = trial.suggest_float("x", -3, 3)
    return x * x + math.sin(5 * x)


study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=3))
study.optimize(objective, n_trials=15)
trials = study.trials_dataframe()

print(trials[["number", "value", "params_x"]].tail(3))
print("final", hashlib.sha256(trials["value"].to_numpy().tobytes()).hexdigest()[:16])
