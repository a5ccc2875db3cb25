"""When metrics are taken, and when a run with no budget has converged. No clock is read."""

from typing import Any

from anabranch.arrays import power_of_two

Line = dict[str, Any]

GOOD_TV, GOOD_POLICY_TV = 0.01, 0.05
MIN_STEPS = 1024
MAX_STEPS = 1 << 17


def next_line(step: int) -> int:
    """Metrics are taken four times in each doubling of the steps, and at most every 32."""
    spacing = max(power_of_two(step + 1) // 8, 32)
    return step - step % spacing + spacing


def is_scheduled(step: int) -> bool:
    return step > 0 and next_line(step - 1) == step


def has_converged(lines: list[Line]) -> bool:
    """Whether the sampler is good, or the last doubling of its training gained little."""
    lines = [line for line in lines if is_scheduled(line["step"])]
    if not lines:
        return False
    logged = {name for line in lines for name in line}
    # Without walks on the policy itself, only the loss is known.
    last, name = lines[-1], next(name for name in ("tv", "tv_bound", "loss") if name in logged)
    is_good = last.get("tv", 1) <= GOOD_TV and last.get("tv_policy", 1) <= GOOD_POLICY_TV
    if is_good or last["step"] >= MAX_STEPS:
        return True
    earlier = [line for line in lines if name in line and 2 * line["step"] <= last["step"]]
    if last["step"] < MIN_STEPS or name not in last or not earlier:
        return False
    before = earlier[-1]
    # Far from the target, a flat stretch may be a search for modes; wait longer there.
    if last[name] > 0.1 and last["step"] < 8 * MIN_STEPS:
        return False
    if name == "tv":
        return last["tv"] <= GOOD_TV or last["tv"] > 0.9 * before["tv"]
    has_climbed = (last.get("elbo") or 0) - (before.get("elbo") or 0) > 0.1
    return before[name] - last[name] < max(0.02, 0.1 * last[name]) and not has_climbed


def likely_end(lines: list[Line]) -> int:
    """A guess for the progress bar: the error falls about as 1/step until it is near 0.02."""
    if not lines:
        return 2 * MIN_STEPS
    error = next((line["tv"] for line in lines[::-1] if "tv" in line), lines[-1].get("tv_bound", 1))
    step = lines[-1]["step"]
    return int(min(max(step * min(error / 0.02, 8), next_line(step), MIN_STEPS), MAX_STEPS))
