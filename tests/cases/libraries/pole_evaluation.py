"""Search for a linear policy that balances a pole, and score it on a fresh environment."""
import hashlib

import gymnasium as gym
import numpy as np


def play(env, weights):
    state, _ = env.reset()
    sway = 0.0
    for _ in range(60):
        state, _, done, _, _ = env.step(int(state @ weights > 0))
        sway += abs(float(state[2]))
        if done:
            return sway + 10
    return sway


def main(seed=7):
    rng = np.random.default_rng(seed)
    env = gym.make("CartPole-v1")
    env.reset(seed=seed)
    env.action_space.seed(seed)
    best = min(rng.normal(size=(30, 4)), key=lambda weights: play(env, weights))
    print("policy", best.round(3))

    eval_env = gym.make("CartPole-v1")
    scores = np.array([play(eval_env, best) for _ in range(5)])
    print(f"sway {scores.mean():.4f}")
    print("final", hashlib.sha256(scores.tobytes()).hexdigest()[:16])


main()
