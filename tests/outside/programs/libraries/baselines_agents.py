"""Trains two reinforcement learning agents."""

import sys

import numpy as np
from stable_baselines3 import DQN, PPO

steps = int(sys.argv[1])
wide = {"policy_kwargs": {"net_arch": [4096]}, "seed": 0, "device": "cpu"}
agents = [
    DQN("MlpPolicy", "CartPole-v1", buffer_size=256, learning_starts=1, train_freq=1, batch_size=96, **wide),
    PPO("MlpPolicy", "CartPole-v1", n_steps=48, batch_size=48, n_epochs=steps, **wide),
]
for agent in agents:
    agent.learn(steps)
    print(agent.predict(np.eye(4), deterministic=True)[0])
