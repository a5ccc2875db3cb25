"""The progress bar, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from anabranch.training.loop import Status


def _describe(status: Status) -> str:
    metrics, words = status.metrics, [f"step {status.step:,}"]
    if metrics.get("tv") is not None:
        words.append(f"TV {metrics['tv']:.3f}")
    elif metrics.get("ess") is not None:
        words.append(f"ESS {metrics['ess']:.0%}")
    if metrics.get("log_z_learned") is not None:
        words.append(f"log Z {metrics['log_z_learned']:.3f}")
    if "reward_calls" in metrics:
        words.append(f"{metrics['reward_calls']:,} calls")
    return "  ".join(words)


@contextmanager
def progress_bar(show: bool | None) -> Iterator[Callable[[Status], None] | None]:
    """None shows it on a terminal. Asked for elsewhere, it is a plain line now and then."""
    console = Console(stderr=True)
    if not console.is_terminal:
        shown = 16

        def print_line(status: Status) -> None:
            nonlocal shown
            if status.step >= 2 * shown:
                shown = status.step
                console.print(_describe(status), highlight=False)

        yield print_line if show else None
        return
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        disable=show is False,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("compiling", total=None)
        yield lambda status: bar.update(
            task, description=_describe(status), total=1, completed=status.done
        )
