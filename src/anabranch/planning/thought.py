"""The paper's baseline with no training: a model writes a plan after a few worked examples."""

from collections.abc import Sequence

import torch

from anabranch.planning.environment import Environment
from anabranch.planning.planner import Attempt, Planner
from anabranch.policies.network import seeded

MOST_ACTION_TOKENS = 24


def chain_of_thought(
    planner: Planner,
    examples: Sequence[tuple[Environment, list[str]]],
    env: Environment,
    count: int,
) -> list[Attempt]:
    """After each action the model writes the state that it expects. An illegal action scores 0."""
    wording, network = planner.narrator.wording, planner.network

    def opening(env: Environment) -> str:
        fields = wording.fields(env.task, env.task.start, {})
        return f"Goal: {fields['goal']}\nNow: {fields['state']}\n"

    def line(env: Environment, action: str) -> str:
        return f"Action: {wording.phrase(env.task.actions[action].words, {})}"

    text, longest = "", 0
    for example, plan in examples:
        text, facts = text + opening(example), example.task.start
        for action in plan:
            facts = example.task.apply(facts, action)
            after = wording.fields(example.task, facts, {})["state"]
            step = f"{line(example, action)}\nNow: {after}\n"
            text, longest = text + step, max(longest, len(network.encode(step)))
        text += "Done.\n\n"
    prompt = torch.tensor([network.encode(text + opening(env), True)], device=network.device)

    def read(tokens: torch.Tensor) -> tuple[Attempt, bool]:
        """What has been written so far, and whether it is over."""
        lines = network.tokenizer.decode(tokens[prompt.shape[1] :]).split("\n")[:-1]
        state, plan = env.start(), list[str]()
        for written in lines[::2]:
            legal = {line(env, action): action for action in env.actions(state)}
            if written.strip() not in legal:
                return Attempt(plan, 0.0, False), True
            plan.append(legal[written.strip()])
            if not env.actions(state := env.step(state, plan[-1])):
                return Attempt(plan, env.reward(state.facts), not env.task.unmet(state.facts)), True
        return Attempt(plan, 0.0, False), False

    def is_over(rows: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return torch.tensor([read(row)[1] for row in rows], device=rows.device)

    model = network.module(planner.weights)
    with torch.no_grad(), seeded(planner.seed):
        cache = model(input_ids=prompt[:, :-1], logits_to_keep=1, use_cache=True).cache
        cache.batch_repeat_interleave(count)
        rows = model.generate(
            input_ids=prompt.repeat(count, 1),
            attention_mask=torch.ones_like(prompt).repeat(count, 1),
            cache=cache,
            do_sample=True,
            temperature=0.8,
            max_new_tokens=env.horizon * longest + MOST_ACTION_TOKENS,
            stopping_criteria=[is_over],
            pad_token_id=network.tokenizer.eos_token_id,
        )
    return [read(row)[0] for row in rows]
