"""A posterior over sub-goal graphs, with the log that it came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import networkx as nx
import numpy as np

from anabranch.errors import InputError, require
from anabranch.formats.text import position
from anabranch.posterior.bits import Parents, as_masks, as_matrix, closures, distinct
from anabranch.posterior.result import EXPORTS, Posterior, require_export
from anabranch.schemas import validation
from anabranch.schemas.blocks import Block, decompose, is_block
from anabranch.schemas.likelihood import Kind, Requirements
from anabranch.schemas.log import Log
from anabranch.schemas.reading import Columns, as_log
from anabranch.training import folder as folders

SCHEMA_EXPORTS = (*EXPORTS, ".html")
_FIELDS = "variables", "method", "doubts", "notes", "details", "likelihood", "validation", "reading"
_LOG_ARRAYS = "times", "tried", "repeats", "groups"


@dataclass(eq=False, repr=False, kw_only=True)
class Schema(Posterior):
    """A node's `gate` is "and" or "or". An edge's `kind` is "required" if a probe bore it out,
    "habit" if one showed no need for it, and "unprobed" if the log only shows the order.
    """

    log: Log
    likelihood: Kind
    validation: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)  # the options that its log needed
    pictures: dict[str, np.ndarray] = field(default_factory=dict)  # what an event fires on

    @property
    def events(self) -> list[str]:
        return self.variables

    @property
    def parents(self) -> Parents:
        """Of the best graph."""
        return self.graphs[self.log_scores.argmax()]

    @property
    def edges(self) -> list[tuple[str, str]]:
        """Of the best graph."""
        return list(self.to_networkx().edges)

    @cached_property
    def _score(self) -> Requirements:
        return Requirements(self.log)

    def is_any(self, parents: Parents) -> np.ndarray:
        """Which events any one parent is enough for."""
        if self.likelihood == "steps":
            return np.zeros(len(parents), bool)
        return self._score.any_chance(parents) > 0.5

    def as_network(self, parents: Parents) -> nx.DiGraph:
        graph, names = super().as_network(parents), self.events
        gates = np.where(self.is_any(parents), "or", "and").tolist()
        nx.set_node_attributes(graph, dict(zip(names, gates, strict=True)), "gate")
        probes = self.log.take(self.log.is_probe)
        tested = (~probes.present & ~probes.tried).T @ probes.tried
        for i, j in np.argwhere(as_matrix(parents)):
            graph.edges[names[i], names[j]]["kind"] = "required" if tested[i, j] else "unprobed"
        return graph

    @property
    def habits(self) -> list[tuple[str, str]]:
        """Orders that the log keeps, and that probes found no need for."""
        found = self._score.habits(self.parents) & ~closures(self.parents[None], False)[0][0]
        return [(self.events[i], self.events[j]) for i, j in np.argwhere(as_matrix(found))]

    def shown(self) -> nx.DiGraph:
        graph = self.to_networkx()
        for a, b in self.habits:
            if not nx.has_path(graph, b, a):
                graph.add_edge(a, b, kind="habit", probability=0.0)
        return graph

    def ready(self, done: Iterable[str] = ()) -> dict[str, float]:
        """For each event that is not done, the chance that its gate is open; likeliest first."""
        flags = np.zeros(len(self.events), bool)
        flags[[self._place(name) for name in ([done] if isinstance(done, str) else done)]] = True
        picks = np.random.default_rng(0).choice(len(self.weights), 256, p=self.weights)
        graphs, counts = distinct(self.graphs[picks])
        opened = [validation.is_open(g, self.is_any(g), flags) for g in graphs]
        chances = counts @ np.array(opened) / counts.sum()
        return {
            self.events[i]: float(chances[i])
            for i in np.argsort(-chances, kind="stable")
            if not flags[i]
        }

    def blocks(self) -> Block:
        """The best graph as nested sub-schemas."""
        return decompose(self)

    def sub_schema(self, events: str | Iterable[str]) -> Self:
        """For these events or, given one, for it and all that probably leads to it."""
        if isinstance(events, str):
            goal = self._place(events)
            kept = sorted([*np.flatnonzero(self.ancestor_probability[:, goal] > 0.5), goal])
        else:
            kept = sorted(set(map(self._place, events)))
        orders = as_matrix(closures(self.graphs, False)[0])[:, kept][:, :, kept]
        return self._with_orders(orders, self.log.over([self.events[i] for i in kept]))

    def collapse(self, block: Block | Iterable[str], name: str | None = None) -> Self:
        """The same schema, in which these events are one step that is done when they all are."""
        names = block.events if isinstance(block, Block) else block
        inner = sorted(set(map(self._place, names)))
        outer = [i for i in range(len(self.events)) if i not in inner]
        name = name or " + ".join(self.events[i] for i in inner)
        orders = as_matrix(closures(self.graphs, False)[0])
        require(
            inner and is_block(orders[[self.log_scores.argmax()]], np.array(inner))[0],
            "the rest of the schema does not treat those events alike; take one of its blocks",
        )
        require(name not in (self.events[i] for i in outer), f"an event is already named {name!r}")
        orders[:, inner[0]], orders[:, :, inner[0]] = (
            orders[:, inner].all(1),
            orders[..., inner].all(2),
        )
        log, kept = self.log.over([*(self.events[i] for i in outer), name]), [*outer, inner[0]]
        log.times[:, -1] = self.log.times[:, inner].max(axis=1)
        return self._with_orders(orders[:, kept][:, :, kept], log)

    def _with_orders(self, orders: np.ndarray, log: Log) -> Self:
        masks, weights = distinct(as_masks(orders), self.weights)
        graphs = np.array([as_masks(o & ~(o @ o)) for o in map(as_matrix, masks)])
        more: Any = {"log": log, "likelihood": self.likelihood}
        scores = np.log(weights.clip(1e-300))
        return type(self)(log.events, graphs, weights, scores, self.method, self.doubts, **more)

    def validate(self, episodes: Any, **columns: Any) -> dict[str, Any]:
        """How well the best graph predicts a log that it has not seen."""
        new, is_any = (
            as_log(episodes, Columns(**self.reading | columns)).over(self.events),
            self.is_any(self.parents),
        )
        if not new.present.any():
            raise InputError("those episodes hold none of the schema's events")
        seen = self.log.take(~self.log.is_probe)
        if new.detail != seen.detail:
            raise InputError(
                f"the schema learned from {seen.detail}, and this log gives {new.detail}"
            )
        found = validation.predictions(self.parents, is_any, self.likelihood, seen, new)
        return found | {"unexplained": validation.unexplained(new, self.parents, is_any)}

    def write(self, path: str | Path, **more: Any) -> None:
        """By the suffix: CSV, DOT, a picture, or an HTML report."""
        if require_export(path, SCHEMA_EXPORTS) == ".html":
            from anabranch.schemas.page import write_page

            write_page(self, path, **more)
        else:
            super().write(path)

    def save(self, folder: str | Path) -> None:
        """To a new folder."""
        folders.create_folder(folder, self.files())

    def files(self) -> dict[str, bytes]:
        record = {name: getattr(self, name) for name in _FIELDS} | {"detail": self.log.detail}
        arrays = {
            name: getattr(self, name) for name in ("graphs", "weights", "log_scores", "edge_error")
        }
        arrays |= {name: getattr(self.log, name) for name in _LOG_ARRAYS}
        arrays |= {f"picture {name}": picture for name, picture in self.pictures.items()}
        return {
            "schema.json": folders.as_json({"format": folders.FORMAT} | record),
            "schema.safetensors": folders.as_tensors(arrays),
        }

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        record = folders.require_format(folders.read_record(folder / "schema.json"), folder)
        arrays = folders.read_arrays(folder / "schema.safetensors") or {}
        try:
            names = record["variables"]
            held: Any = {name: arrays[name] for name in _LOG_ARRAYS}
            drawn: Any = {name: arrays[name] for name in ("graphs", "weights", "log_scores")}
            schema = cls(
                **{name: record[name] for name in _FIELDS},
                **drawn,
                log=Log(events=names, detail=record["detail"], **held),
                pictures={n: arrays[key] for n in names if (key := f"picture {n}") in arrays},
            )
            schema.edge_error = arrays["edge_error"]
        except KeyError as error:
            raise InputError(f"{folder}: damaged (it lacks {error})") from error
        graphs, shape = schema.graphs, (len(schema.weights), len(names))
        # The compiled code trusts its indices.
        if (
            graphs.shape != shape
            or (graphs >> len(names)).any()
            or schema.log.times.shape[1:] != shape[1:]
        ):
            raise InputError(f"{folder}: damaged (its arrays do not fit its events)")
        return schema

    def _place(self, name: str) -> int:
        return position(self.events, name, "event")
