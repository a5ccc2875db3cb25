"""Any PyTorch module can be the policy."""

import torch

import anabranch as ab


class Recurrent(torch.nn.Module):
    """Takes a batch of features, and gives forward logits, backward logits and log-flows."""

    def __init__(self, shapes):
        super().__init__()
        self.gru = torch.nn.GRU(shapes.features[-1], 32, batch_first=True)
        self.actions = torch.nn.Linear(32, shapes.forward)
        self.flow = torch.nn.Linear(32, 1)

    def forward(self, features):
        _, (hidden,) = self.gru(features)
        # None makes the backward policy uniform.
        return self.actions(hidden), None, self.flow(hidden)


def repeats(word):
    return sum(word[i] == word[i + 1] for i in range(len(word) - 1))


env = ab.envs.Sequences("AB", length=5, log_reward=ab.envs.PythonReward(repeats, cheap=True))
sampler = ab.train(env, policy=lambda shapes, key: Recurrent(shapes), steps=300, seed=0)
print(type(sampler.policy).__name__, f"exact TV {sampler.result['tv']:.3f}")
