import json
from pathlib import Path

import numpy as np
import pytest
from support import SubsetsWithParents, total_variation

import anabranch as ab
from anabranch.experiments import blocksworld as paper
from anabranch.graphs.base import Choice, Choices
from anabranch.planning import Environment, Planner, Task, Wording, blocksworld
from anabranch.planning.blocksworld import DOMAIN, WORDING
from anabranch.planning.wording import Narrator, identity
from anabranch.policies.network import language_model

peft = pytest.importorskip("peft")
torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

WORDS = "? stop a b c d red green blue pink on table take Goal Now Missing Next Action , . : \n"
TWO_STEPS = """(define (problem p) (:domain blocks) (:objects a b c)
  (:init (handempty) (ontable a) (clear a) (ontable b) (clear b) (ontable c) (clear c))
  (:goal (on a b)))"""
CHOICES = [
    Choice("Now: red on green", ("take red", "take blue", "red on table"), False),
    Choice("Now: red on blue", ("take red",), True),
    Choice("Now: red on green", ("take red", "take blue", "red on table"), False),
    Choice("Goal: a", (), True),
]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers

    folder, words = tmp_path_factory.mktemp("tiny"), WORDS.split(" ")
    inner = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
    inner.pre_tokenizer = pre_tokenizers.Split(Regex(r"\w+|[^\w ]"), "removed", invert=True)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="?")
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(words), num_hidden_layers=1, initializer_range=0.2, **sizes
    )
    torch.manual_seed(0)
    torch.set_num_threads(1)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)


def score(model, network, prompt, action):
    start, rest = network.encode(prompt, True), network.encode(f" {action}\n")
    with torch.no_grad():
        logits = model(torch.tensor([start + rest])).logits[0].log_softmax(1)
    return sum(float(logits[len(start) - 1 + i, token]) for i, token in enumerate(rest))


def outputs_and_gradient(network, seed=0):
    rng, features = np.random.default_rng(0), Choices(CHOICES, 4)
    weights = [network.weights[0] + np.float32(rng.normal(0, 0.05, network.weights[0].shape))]
    outputs = network.bind(weights, features, seed)
    slopes = [np.float32(rng.normal(size=own.shape)) for own in outputs]
    return *outputs, network.pull_back(weights, features, slopes, seed)[0], weights


def test_shared_prompts_change_no_score_and_no_gradient(tiny):
    network = language_model(tiny, rank=2, dropout=0, half=False)
    assert network.shares_prompts
    before, (*shared, weights) = network.tokens_run, outputs_and_gradient(network)
    middle, network.shares_prompts = network.tokens_run, False
    for own, other in zip(shared, outputs_and_gradient(network), strict=False):
        np.testing.assert_allclose(own, other, atol=2e-4, rtol=1e-4)
    assert 2 * (middle - before) < network.tokens_run - middle
    expected = score(network.module(weights), network, "Now: red on green", "red on table")
    assert shared[0][2, 2] == pytest.approx(expected, abs=1e-4)


def test_micro_batches_and_checkpointing_replay_dropout(tiny, monkeypatch):
    kept = outputs_and_gradient(language_model(tiny, rank=2, half=False), 7)[2]
    monkeypatch.setattr("anabranch.policies.language.KEPT_TOKENS", 0)
    network = language_model(tiny, rank=2, half=False, checkpointing=True)
    np.testing.assert_allclose(outputs_and_gradient(network, 7)[2], kept, atol=1e-4)
    rounded = outputs_and_gradient(language_model(tiny, rank=2, dropout=0, half=True))[2]
    exact = outputs_and_gradient(language_model(tiny, rank=2, dropout=0, half=False))[2]
    assert np.corrcoef(rounded, exact)[0, 1] > 0.99


@pytest.mark.parametrize(
    ("recipe", "objective"),
    [("paper", "db"), ("on-policy", "subtb"), ("paper", "tb"), ("paper", "variance")],
)
def test_each_objective_learns(tiny, recipe, objective, monkeypatch):
    # One layer cannot learn to copy names from the goal.
    monkeypatch.setattr(Narrator, "shuffle", lambda *_: None)
    envs = [Environment(Task(DOMAIN, TWO_STEPS), 2)]
    planner = Planner(envs[0].task.domain, tiny, wording=WORDING, rank=4)
    options = {"recipe": recipe, "objective": objective, "batch_size": 8, "learning_rate": 0.01}
    before = planner.evaluate(envs, 200)["reward"]
    planner.train(envs, 120 if objective == "tb" else 30, search_budget=64, **options)
    assert planner.evaluate(envs, 200)["reward"] > before + 15


def test_plan_saves_an_adapter_that_peft_loads(tiny, cli):
    found = cli(f"plan --model {tiny} --rank 2 --steps 2 -n 1 --horizon 14 --out run")
    assert found["steps"] == 2 and found["plans"][0]["reaches_goal"]
    planner = Planner.load("run", blocksworld().domain, half=False)
    model = peft.PeftModel.from_pretrained(
        transformers.AutoModelForCausalLM.from_pretrained(tiny), "run"
    )
    ours = planner.network.bind(planner.weights, Choices(CHOICES[:1], 4))[0][0, 0]
    theirs = score(model, planner.network, CHOICES[0].prompt, "take red")
    assert ours == pytest.approx(theirs, abs=1e-4)
    assert json.loads(Path("run/adapter_config.json").read_text())["lora_alpha"] == 4
    assert "no causal language model" in cli(f"plan --model {Path.cwd()}", fails=True)


class Worded(SubsetsWithParents):
    def state_text(self, chosen):
        return " ".join(sorted(chosen))


def test_any_environment_with_text(tiny, tmp_path):
    env, options = Worded("abc"), {"prompt": "Now: {state}. Next:", "learning_rate": 3e-3}
    sampler = ab.train(env, model=tiny, steps=120, out=tmp_path, progress=False, **options)
    objects = env.everything()
    assert total_variation(sampler, objects, list(map(env.truth, objects))) < 0.1
    loaded = ab.load(tmp_path, env=env)
    np.testing.assert_allclose(loaded.log_prob(objects), sampler.log_prob(objects), atol=0.05)
    assert (tmp_path / "adapter_model.safetensors").exists()


def test_the_untrained_baselines_score_only_legal_plans(tiny):
    envs = [Environment(blocksworld(3, i), 2) for i in range(3)]
    assert paper.run("CoT 2-shot", envs, envs[2:], 0, model=tiny) == {"accuracy": 0, "reward": 0}
    planner = Planner(envs[0].task.domain, tiny, wording=WORDING)
    for actions, reward, _ in planner.draw(planner.walker(envs[:1]), 5, 0)[0]:
        state = envs[0].start()
        for action in actions:
            assert action in envs[0].actions(state)
            state = envs[0].step(state, action)
        assert reward == envs[0].reward(state.facts)


def test_renaming_never_gives_a_held_out_problem():
    task, narrator, rng = blocksworld(3), Narrator(Wording()), np.random.default_rng(0)
    held_out, seen = {identity(task, {"a": "b", "b": "a"})}, set()
    for _ in range(60):
        narrator.shuffle([task], held_out, rng)
        seen.add(identity(task, narrator.names[task]))
    assert len(seen) == 5 and not seen & held_out
