"""Tune the step size of a gradient descent, and stop bad trials early."""
import hashlib

import numpy as np
import optuna

optuna.logging.set_verbosity(optuna.logging.WARNING)
rng = np.random.default_rng(2)
X = rng.normal(size=(200, 6))
y = X @ rng.normal(size=6) + rng.normal(0, 0.1, 200)


def objective(trial):
    rate = trial.suggest_float("rate", 1e-3, 0.5, log=True)
    weights = np.zeros(6)
    for epoch in range(27):
        weights -= rate * X.T @ (X @ weights - y) / len(y)
        loss = float(np.mean((X @ weights - y) ** 2))
        trial.report(loss, epoch)
        if trial.should_prune():
            raise optuna.TrialPruned()
    return loss


study = optuna.create_study(
    sampler=optuna.samplers.TPESampler(seed=2),
    pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=27),
)
study.optimize(objective, n_trials=30)
values = np.array([trial.value for trial in study.trials])
print(f"best rate {study.best_params['rate']:.4f}")
print("final", hashlib.sha256(values.tobytes()).hexdigest()[:16])
