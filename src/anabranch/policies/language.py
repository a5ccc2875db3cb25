"""A Hugging Face causal model as a policy: LoRA, a flow head, and actions scored by their tokens.

Like any PyTorch policy, it gets the objective's gradient with respect to its outputs from JAX.
"""

import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import accelerate
import numpy as np
import peft
import torch
import transformers
from jaxtyping import Float

from anabranch.arrays import STOP
from anabranch.errors import InputError, require
from anabranch.graphs.base import Choice
from anabranch.policies import packing
from anabranch.policies.network import Heads, Network, Weights, seeded
from anabranch.policies.packing import Pack, Query, Tokens

STOP_TEXT = "stop"
# Up to this many tokens, the first pass keeps its activations, and no second one is needed.
KEPT_TOKENS, KEPT_ANSWERS = 1200, 1 << 16


class LanguageModel(Network):
    """The weights are one vector: the adapter's matrices in order of name, then the flow head."""

    compiled, lists_actions = False, True

    def __init__(
        self,
        name: str | Path,
        *,
        rank: int = 32,
        dropout: float = 0.1,
        seed: int = 0,
        half: bool | None = None,
        checkpointing: bool | None = None,
    ) -> None:
        """By default the frozen weights are bfloat16 (`half`) where the hardware multiplies that,
        and a GPU uses gradient `checkpointing`.
        """
        require(rank >= 1 and 0 <= dropout < 1, "the rank is 1 or more, and the dropout under 1")
        self.device = accelerate.PartialState().device
        is_gpu = self.device.type == "cuda"
        if half is None:
            half = is_gpu or torch.cpu.get_capabilities().get("avx512_bf16", False)
        self.tokenizer, base = _load(name, torch.bfloat16 if half else torch.float32, self.device)
        if is_gpu if checkpointing is None else checkpointing:
            base.activation_checkpointing_enable({"use_reentrant": False})
        lora = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=rank,
            lora_alpha=2 * rank,
            lora_dropout=dropout,
            target_modules="all-linear",
        )
        with seeded(seed):
            self.model: Any = peft.get_peft_model(base, lora)
        self._head = base.get_output_embeddings()
        self._flow = torch.zeros(self._head.in_features, device=self.device, requires_grad=True)
        trained = sorted((n, p) for n, p in self.model.named_parameters() if p.requires_grad)
        self._parameters = [*(parameter for _, parameter in trained), self._flow]
        self.weights = [_flat(self._parameters)]
        self._loaded: Weights | None = None
        self._passes: list[tuple[Pack, torch.Tensor]] = []
        self._answers: dict[Query, np.ndarray] = {}
        self._query = lru_cache(KEPT_ANSWERS)(self._tokenized)
        self._longest = getattr(base.config, "max_position_embeddings", None) or np.inf
        self._window = getattr(base.config, "sliding_window", None) or np.inf
        # A state with no choice is skipped if no flow is wanted.
        self.gives_flows, self.tokens_run = True, 0
        self.shares_prompts = self._takes_trees()

    def bind(self, weights: Weights, features: Any, seed: int | None = None) -> Any:
        self._load(weights)
        self._mode(seed is not None)
        queries = [self._query(choice, self.gives_flows) for choice in features.choices]
        needed = {query for query in queries if query.prompt}
        if seed is None:
            if len(self._answers) > KEPT_ANSWERS:
                self._answers.clear()
            answers = self._answers
            answers |= self._answer(sorted(needed - answers.keys()), None)
        else:
            answers = self._answer(sorted(needed), int(seed))
        forward = np.zeros((len(queries), features.width), np.float32)
        flows = np.zeros(len(queries), np.float32)
        for i, (query, choice) in enumerate(zip(queries, features.choices, strict=True)):
            if query.prompt:
                flows[i], forward[i, _columns(choice, query)] = (
                    answers[query][0],
                    answers[query][1:],
                )
        return forward, flows

    def apply(self, bound: Any, features: Any) -> Heads:
        return Heads(bound[0], None, bound[1])

    def pull_back(self, weights: Weights, features: Any, gradient: Any, seed: int) -> Weights:
        forward, flows = map(np.asarray, gradient)
        totals: dict[Query, Any] = {}
        for i, choice in enumerate(features.choices):
            if (query := self._query(choice, self.gives_flows)).prompt:
                own = np.append(flows[i], forward[i, _columns(choice, query)])
                totals[query] = totals.get(query, 0) + own
        slopes = np.concatenate([np.zeros(0, np.float32), *(totals[q] for q in sorted(totals))])
        for i, (pack, outputs) in enumerate(self._passes):
            outputs = outputs if outputs.requires_grad else self._run(pack, int(seed), i)
            outputs.backward(torch.from_numpy(slopes[: len(outputs)]).to(outputs))
            slopes = slopes[len(outputs) :]
        found = _flat([0 * p if p.grad is None else p.grad for p in self._parameters])
        for parameter in self._parameters:
            parameter.grad = None
        self._passes = []
        return [found]

    def module(self, weights: Weights) -> Any:
        """The peft model."""
        self._load(weights)
        self._mode(False)
        return self.model

    def exports(self, weights: Weights) -> dict[str, bytes]:
        """What `peft` alone can load."""
        with tempfile.TemporaryDirectory() as folder:
            self.module(weights).save_pretrained(folder, save_embedding_layers=False)
            return {path.name: path.read_bytes() for path in Path(folder).glob("adapter_*")}

    def encode(self, text: str, is_start: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=is_start))

    def _mode(self, is_training: bool) -> None:
        if self.model.training != is_training:
            self.model.train(is_training)

    def _load(self, weights: Weights) -> None:
        if weights is not self._loaded:
            parts = torch.from_numpy(np.array(weights[0])).split(
                [p.numel() for p in self._parameters]
            )
            with torch.no_grad():
                for parameter, part in zip(self._parameters, parts, strict=True):
                    parameter.copy_(part.view_as(parameter))
            self._loaded, self._answers = weights, {}

    def _tokenized(self, choice: Choice, wants_flow: bool) -> Query:
        """A line break ends each action, so that none is the start of another."""
        texts = [*choice.actions, *[STOP_TEXT] * choice.can_stop]
        if len(texts) < 2 and not wants_flow:
            return Query((), ())
        require(len(set(texts)) == len(texts), f"two of these actions read the same: {texts}")
        gap = "" if choice.prompt[-1:].isspace() else " "
        own = tuple(self.encode(f"{gap}{text}\n") for text in texts) if len(texts) > 1 else ()
        query = Query(self.encode(choice.prompt, True), own)
        require(query.prompt, "the prompt is empty")
        require(
            _length(query) <= self._longest,
            f"a prompt of {_length(query):,} tokens is over this model's {self._longest:,}",
        )
        return query

    def _answer(self, queries: Sequence[Query], seed: int | None) -> dict[Query, np.ndarray]:
        """With a seed, it keeps the passes for `pull_back`."""
        self._passes = []
        if not queries:
            return {}
        is_tree = self.shares_prompts and max(map(_length, queries)) <= self._window
        packs = list((packing.trees if is_tree else packing.chains)(queries))
        is_small = sum(len(pack.tokens) for pack in packs) <= KEPT_TOKENS
        with torch.set_grad_enabled(seed is not None and is_small):
            self._passes = [(pack, self._run(pack, seed, i)) for i, pack in enumerate(packs)]
        ends = np.cumsum([1 + len(query.continuations) for query in queries])
        found = np.split(_flat([outputs for _, outputs in self._passes]), ends[:-1])
        return dict(zip(queries, found, strict=True))

    def _run(self, pack: Pack, seed: int | None, i: int = 0) -> Float[torch.Tensor, " outputs"]:
        """A seed gives both passes the same dropout."""

        def tensor(values: Any) -> torch.Tensor:
            return torch.as_tensor(np.asarray(values, np.int64), device=self.device)

        nodes, tokens, outputs = np.reshape(pack.terms, (-1, 3)).T
        kept, places = np.unique([*nodes, *np.maximum(pack.flows, 0)], return_inverse=True)
        inputs = {"input_ids": tensor([pack.tokens]), "logits_to_keep": tensor(kept)}
        if pack.depths[-1] < len(pack.tokens) - 1:
            mask = torch.full((1, 1, *[len(pack.tokens)] * 2), torch.finfo(self.model.dtype).min)
            mask[0, 0, torch.from_numpy(pack.sees())] = 0
            inputs["attention_mask"] = mask.to(self.device, self.model.dtype)
            inputs["position_ids"] = tensor([pack.depths])
        seen: list[torch.Tensor] = []
        hook = self._head.register_forward_pre_hook(lambda _, given: seen.append(given[0][0]))
        with hook, nullcontext() if seed is None else seeded(1009 * seed + i):
            logits = self.model(**inputs, use_cache=False).logits[0].float()
        self.tokens_run += len(pack.tokens)
        # Some models ignore `logits_to_keep`.
        rows = tensor(places if len(logits) == len(kept) else kept[places])
        chances = logits.log_softmax(1)[rows[: len(nodes)], tensor(tokens)]
        hidden = torch.nn.functional.normalize(seen[0][rows[len(nodes) :]].float())
        flows = 16 * (hidden @ self._flow) * (tensor(pack.flows) >= 0)
        return flows.index_add(0, tensor(outputs), chances)

    def _takes_trees(self) -> bool:
        """Recurrent models, and those that derive positions from the mask, do not."""
        queries = [Query((1, 2, 3), ((4, 5, 6, 7), (8, 9, 10))), Query((1, 11), ((4, 5), (8, 9)))]
        self.model.eval()
        with torch.no_grad():
            plain = _flat([self._run(pack, None) for pack in packing.chains(queries)])
            try:
                shared = _flat([self._run(pack, None) for pack in packing.trees(queries)])
            except (RuntimeError, ValueError, TypeError):
                return False
        return np.allclose(shared, plain, 0.02 if self.model.dtype == torch.bfloat16 else 1e-5)


def _load(name: str | Path, dtype: torch.dtype, device: torch.device) -> tuple[Any, Any]:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        return tokenizer, transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype, device_map={"": device}, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0][:300]
        raise InputError(f"{name}: no causal language model was loaded ({cause})") from error


def _flat(tensors: Sequence[torch.Tensor]) -> Float[np.ndarray, " n"]:
    return torch.cat([tensor.detach().float().ravel() for tensor in tensors]).cpu().numpy()


def _length(query: Query) -> int:
    return len(query.prompt) + max(map(len, query.continuations), default=0)


def _columns(choice: Choice, query: Query) -> list[int]:
    return [*range(len(choice.actions)), STOP][: len(query.continuations)]
