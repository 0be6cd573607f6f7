"""Choose the penalty of a ridge regression."""
import hashlib
import random

import numpy as np
import optuna


class Problem:
    def __init__(self, rows):
        self.X = np.random.randn(rows, 20)
        self.y = self.X[:, :3].sum(axis=1) + np.random.randn(rows)

    def error(self, penalty):
        X, y = self.X[:40], self.y[:40]
        weights = np.linalg.solve(X.T @ X + penalty * np.eye(20), X.T @ y)
        return float(np.mean((self.X[40:] @ weights - self.y[40:]) ** 2))


def main():
    random.seed(0)
    np.random.seed(0)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    problem = Problem(120)
    study = optuna.create_study(study_name="ridge")
    for _ in range(12):
        trial = study.ask()
        penalty = trial.suggest_float("penalty", 0.01, 100, log=True)
        study.tell(trial, problem.error(penalty))
    print(f"error {study.best_value:.3f}")
    print("final", hashlib.sha256(repr(study.best_params).encode()).hexdigest()[:16])


if __name__ == "__main__":
    main()
