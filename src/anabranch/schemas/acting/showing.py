"""An agent's learning curve, and a film of one episode."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from anabranch.draw.charts import curves
from anabranch.schemas.acting.explorer import FRESH_SEEDS
from anabranch.schemas.acting.world import World

WINDOW, MOST_FRAMES, SIDE = 20, 250, 320


def learning_curve(curve: list[Any]) -> Figure:
    steps, won, _, returns = np.array(curve or [(0, 0, 0, 0)], float).T
    weights = np.convolve(np.ones(len(steps)), np.ones(WINDOW))[: len(steps)]
    lines = {
        name: [(steps, np.convolve(values, np.ones(WINDOW))[: len(steps)] / weights)]
        for name, values in (("success", won), ("return", returns))
    }
    return curves(lines, "environment steps", f"mean of {WINDOW} planned episodes")


def film(agent: Any, world: World) -> str:
    """A GIF in base 64: what the environment draws, or else what the agent sees."""
    inner, frames = world.env.unwrapped, []
    can_draw, mode = "rgb_array" in inner.metadata.get("render_modes", ()), inner.render_mode

    def draw() -> None:
        inner.render_mode = "rgb_array"
        frames.append(inner.render())
        inner.render_mode = mode

    agent.reset()
    episode = world.play(agent.actor, FRESH_SEEDS, MOST_FRAMES, draw if can_draw else None)
    if not can_draw:
        seen = max(episode.observations.values(), key=np.size)[1:].astype(float)
        seen = (
            seen
            if seen.shape[3:] == (3,)
            else seen.reshape(len(seen), seen.shape[1] if seen.ndim > 2 else 1, -1)
        )
        frames = list((255 * (seen - seen.min()) / (np.ptp(seen) or 1)).astype(np.uint8))
    images = []
    for frame, goal in zip(frames, agent.actor.goals, strict=True):
        images.append(image := Image.new("RGB", (SIDE, SIDE + 24), "white"))
        scale = SIDE / max(frame.shape[:2])
        size = max(int(frame.shape[1] * scale), 1), max(int(frame.shape[0] * scale), 1)
        image.paste(Image.fromarray(frame).resize(size, Image.Resampling.NEAREST))
        ImageDraw.Draw(image).text((4, SIDE + 6), f"sub-goal: {goal or 'none'}", "black")
    images[0].save(
        file := io.BytesIO(), "GIF", save_all=True, append_images=images[1:], duration=250, loop=0
    )
    return base64.b64encode(file.getvalue()).decode()
