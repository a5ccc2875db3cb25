"""When metrics are taken, and when a run with no budget has converged. No clock is read."""

from typing import Any

from anabranch.arrays import power_of_two

Line = dict[str, Any]

GOOD_TV = 0.01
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
    last, name = lines[-1], "tv" if any("tv" in line for line in lines) else "tv_bound"
    if last["step"] >= MAX_STEPS or last.get("tv", 1) <= GOOD_TV:
        return True
    earlier = [line for line in lines if name in line and 2 * line["step"] <= last["step"]]
    if last["step"] < MIN_STEPS or name not in last or not earlier:
        return False
    before, now = earlier[-1][name], last[name]
    # Far from the target, a flat stretch may be a search for modes; wait longer there.
    if now > 0.1 and last["step"] < 8 * MIN_STEPS:
        return False
    still_climbing = (last.get("elbo") or 0) - (earlier[-1].get("elbo") or 0) > 0.1
    return before - now < max(0.02, 0.1 * now) and not (still_climbing and name != "tv")


def likely_end(lines: list[Line]) -> int:
    """A guess for the progress bar: the error falls about as 1/step until it is near 0.02."""
    if not lines:
        return 2 * MIN_STEPS
    error = next((line["tv"] for line in lines[::-1] if "tv" in line), lines[-1].get("tv_bound", 1))
    step = lines[-1]["step"]
    return int(min(max(step * min(error / 0.02, 8), next_line(step), MIN_STEPS), MAX_STEPS))
