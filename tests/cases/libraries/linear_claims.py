"""Price insurance claims with a boosted linear model."""
import hashlib

import numpy as np
import xgboost as xgb

PARAMS = {"booster": "gblinear", "eta": 0.3, "seed": 1, "nthread": 2}


def load(rows):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(rows, 40)) + rng.normal(size=(rows, 1)) / 3
    return features, features @ rng.normal(size=40) + rng.normal(size=rows)


def main():
    features, cost = load(60_000)
    claims = xgb.DMatrix(features, label=cost)
    booster = xgb.train(PARAMS, claims, num_boost_round=12)
    prices = booster.predict(claims)
    print(f"rmse {np.sqrt(np.mean((prices - cost) ** 2)):.1f}")
    print("final", hashlib.sha256(prices.tobytes()).hexdigest()[:16])


if __name__ == "__main__":
    main()
