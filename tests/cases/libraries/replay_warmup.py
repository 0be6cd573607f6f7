"""Fill a replay buffer with random play, and fit a linear model of the pendulum to it."""
import hashlib

import gymnasium as gym
import numpy as np

SEED = 1
np.random.seed(SEED)
env = gym.make("Pendulum-v1")
state, _ = env.reset(seed=SEED)

before, after = [], []
for step in range(600):
    action = env.action_space.sample()
    following, reward, done, truncated, _ = env.step(action)
    before.append([*state, *action])
    after.append(following)
    state = env.reset()[0] if done or truncated else following

dynamics = np.linalg.lstsq(np.array(before), np.array(after), rcond=None)[0]
print(f"torque gain {dynamics[3, 2]:.4f}")
print("final", hashlib.sha256(dynamics.tobytes()).hexdigest()[:16])
