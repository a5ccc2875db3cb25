"""What each of the paper's experiments trains: panels, each of one task and several settings."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from anabranch import envs

FULL_STEPS = 62_500
Options = dict[str, Any]


class Panel(NamedTuple):
    title: str
    env: Callable[[], Any]
    settings: dict[str, Options]
    quick_steps: int
    full_seeds: int = 3


ON_POLICY: Options = {"recipe": "on-policy"}
GRIDS = {size: partial(envs.Hypergrid, 4, size) for size in (20, 32)}
GRID_STEPS = {20: 1024, 32: 1536}
FACTOR_GRAPHS: dict[str, Callable[[], Any]] = {
    "FactorGraphs1": envs.factor_graphs1,
    "Chain, N=5, K=12": envs.chain,
    "Chain, N=12, K=5": partial(envs.chain, 12, 5),
}
FACTOR_OPTIONS: Options = {"batch_size": 128, "learning_rate": 1e-4, "backward": "uniform"}
# The paper spends 64 simulations a step, however often it rebuilds.
BUDGETS = (64, 256, 1024)


def searching(budget: int = 1024, **more: Any) -> Options:
    return {"recipe": "paper", "search_budget": budget, "search_period": budget // 64, **more}


def grid(size: int, title: str, settings: dict[str, Options]) -> Panel:
    every = {"on-policy": ON_POLICY} | settings
    return Panel(f"{size}^4 grid, {title}", GRIDS[size], every, GRID_STEPS[size])


def figure3() -> list[Panel]:
    modes = {"MCDS": "terminating", "MCDS without reward": "no-reward", "MCTS": "tree"}
    return [
        grid(size, name, {f"B={b}": searching(b, search_mode=mode) for b in BUDGETS})
        for size in GRIDS
        for name, mode in modes.items()
    ]


def figure4() -> list[Panel]:
    def settings(objective: str, forward_looking: bool) -> dict[str, Options]:
        options: Options = FACTOR_OPTIONS | {
            "objective": objective,
            "forward_looking": forward_looking,
        }
        prefix = "FL, " * forward_looking
        return {f"{prefix}on-policy": ON_POLICY | options, f"{prefix}MCDS": searching(**options)}

    return [
        panel
        for task, env in FACTOR_GRAPHS.items()
        for panel in (
            Panel(f"{task}, DB", env, settings("db", False) | settings("db", True), 1024, 10),
            Panel(f"{task}, SubTB", env, settings("subtb", True), 1024, 10),
        )
    ]


def figure5() -> list[Panel]:
    noisy = {f"epsilon={e}": ON_POLICY | {"epsilon": e} for e in (0.01, 0.025, 0.05, 0.1)}
    return [grid(20, "uniform exploration", noisy)]


def mix() -> list[Panel]:
    shares = {f"{share:.0%} search": searching(search_mix=share) for share in (0.25, 0.75, 1.0)}
    return [
        grid(20, "share of search", shares | {"50% search": searching(search_mode="terminating")})
    ]


def objectives() -> list[Panel]:
    return [
        Panel(
            f"20^4 grid, {name.upper()}",
            GRIDS[20],
            {"on-policy": ON_POLICY | {"objective": name}, "MCDS": searching(objective=name)},
            GRID_STEPS[20],
        )
        for name in ("fm", "subtb", "tb")
    ]


def table4() -> list[Panel]:
    factor_graphs = {"on-policy": ON_POLICY | FACTOR_OPTIONS, "B=1024": searching(**FACTOR_OPTIONS)}
    return [grid(size, "MCDS", {f"B={b}": searching(b) for b in BUDGETS}) for size in GRIDS] + [
        Panel(task, FACTOR_GRAPHS[task], factor_graphs, 512)
        for task in ("FactorGraphs1", "Chain, N=12, K=5")
    ]


CURVES = {make.__name__: make for make in (figure3, figure4, figure5, mix, objectives)}
