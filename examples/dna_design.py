"""Design DNA with a plain Python score and a budget of calls."""

import anabranch as ab


def score(dna):
    """A log-reward: hold as much of a TATA box as possible, with half G or C, and no runs."""
    box = max(sum(a == b for a, b in zip(dna[i:], "TATAAA", strict=False)) for i in range(7))
    gc = (dna.count("G") + dna.count("C")) / len(dna)
    runs = sum(base * 4 in dna for base in "ACGT")
    return 3.0 * box - 20 * abs(gc - 0.5) - 2 * runs


env = ab.envs.Sequences("ACGT", length=12, log_reward=score)
sampler = ab.train(env, reward_calls=2000, seed=0)

samples = sampler.sample(200)
ranked = sorted(set(zip(samples.log_rewards, samples.objects, strict=True)), reverse=True)
for log_reward, dna in ranked[:5]:
    print(dna, f"{log_reward:.1f}")
print(f"{len(ranked)} distinct designs, after {sampler.reward_calls} calls of 16.8 million")
