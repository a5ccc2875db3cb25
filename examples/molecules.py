"""Build molecules from fragments in plain Python, scored by RDKit's drug-likeness (QED)."""

from rdkit import Chem
from rdkit.Chem import QED

import anabranch as ab

# Each piece of SMILES bonds to the one before it and the one after it.
LINKS = ["c1ccc(cc1)", "c1ccc(nc1)", "C1CCN(CC1)", "C(=O)N", "CO", "C(C)", "C(F)(F)", "S(=O)(=O)"]


class Molecules:
    """A state is a tuple of fragments. It grows at either end, so paths meet."""

    def start(self):
        return ()

    def actions(self, chain):
        ends = ["left", "right"] if chain else ["right"]
        return [(end, link) for end in ends for link in LINKS] if len(chain) < 5 else []

    def step(self, chain, action):
        end, link = action
        return (link, *chain) if end == "left" else (*chain, link)

    def parents(self, chain):
        undone = (
            [(chain[:-1], ("right", chain[-1])), (chain[1:], ("left", chain[0]))] if chain else []
        )
        return undone[: len(chain)]

    def can_stop(self, chain):
        return len(chain) >= 2

    def readable(self, chain):
        return "C" + "".join(chain) + "C"

    def log_reward(self, chain):
        return 20 * QED.qed(Chem.MolFromSmiles(self.readable(chain)))


env = Molecules()
ab.check(env)
sampler = ab.train(env, steps=300, seed=0)

samples = sampler.sample(200)
mean_qed = samples.log_rewards.mean() / 20
print(*samples.objects[:5], sep="\n")
print(f"{len(set(samples.objects))} distinct molecules, mean QED {mean_qed:.2f}")
