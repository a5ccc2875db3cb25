"""What a run knows of itself without calling the reward."""

import numpy as np

from anabranch.evaluation.evaluator import Measures
from anabranch.evaluation.variety import TOP
from anabranch.formats.text import as_text
from anabranch.training.trainer import Trainer


def measures(trainer: Trainer) -> Measures:
    """Running means cover the last eighth of the run."""
    memory, trajectories = trainer.memory, trainer.steps * trainer.config.batch_size
    found = {
        "step": trainer.steps,
        "trajectories": trajectories,
        "reward_calls": trainer.reward_calls,
        "log_z_learned": trainer.evaluator.learned_log_z(trainer.params),
    }
    if len(memory):
        top = np.sort(memory.log_rewards)[-TOP:]
        found |= {"best_log_reward": top[-1], "top_found": top.mean()}
    if (threshold := trainer.config.mode_threshold) is not None:
        # The memory holds tempered float32.
        least = np.full(len(memory), threshold - 1e-6 * abs(threshold))
        found["modes"] = np.sum(memory.log_rewards >= trainer.scorer.temper(memory.states, least))
    return found | trainer.recent.measures(max(trajectories // 8, 256))


def best_objects(trainer: Trainer, count: int) -> list[tuple[str, float]]:
    """As text, with their log-rewards as trained on."""
    memory = trainer.memory
    rows = np.argsort(-memory.log_rewards, kind="stable")[:count]
    texts = map(as_text, trainer.graph.readable(memory.states[rows]))
    return list(zip(texts, memory.log_rewards[rows].tolist(), strict=True))
