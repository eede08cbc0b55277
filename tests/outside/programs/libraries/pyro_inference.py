"""Fits a Bayesian regression by variational inference, and predicts."""

import sys

import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

steps = int(sys.argv[1])
pyro.set_rng_seed(0)
inputs = torch.randn(512, 512)
targets = inputs.tanh().mean(1)


def model(observed: torch.Tensor | None = None) -> None:
    weights = pyro.sample("weights", dist.Normal(torch.zeros(512), 1.0).to_event(1))
    with pyro.plate("rows", 512):
        pyro.sample("targets", dist.Normal((inputs * weights).tanh().mean(1), 0.1), obs=observed)


guide = AutoNormal(model)
svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.01}), Trace_ELBO())
training = [svi.step(targets) for _ in range(steps)]
held_out = [svi.evaluate_loss(targets) for _ in range(steps)]
samples = Predictive(model, guide=guide, num_samples=steps)()
print(f"{training[-1]:.1f} {sum(held_out) / steps:.1f} {samples['targets'].std().item():.4f}")
