"""The `anabranch` command. Nothing here imports JAX until a command runs."""

import sys

from cyclopts import App, CycloptsError, Parameter

from anabranch.cli import (
    check,
    evaluate,
    infer,
    plan,
    propose,
    report,
    reproduce,
    resume,
    sample,
    schema,
    search,
    structure,
    sweep,
    tell,
    train,
)
from anabranch.cli.options import with_config_file
from anabranch.errors import InputError

app = App(
    name="anabranch",
    help="Sample discrete objects in proportion to a reward.",
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
    result_action="return_none",
    help_format="plaintext",
)
for order, command in enumerate(
    [
        train.train,
        resume.resume,
        evaluate.evaluate,
        sample.sample,
        search.search,
        check.check,
        report.report,
        infer.infer,
        structure.structure,
        plan.plan,
        propose.propose,
        tell.tell,
        sweep.sweep,
        reproduce.reproduce,
    ]
):
    app.command(command, sort_key=2 * order)
app.command(schema.app)


def main(arguments: list[str] | None = None) -> None:
    """Exits with status 2 on bad input, and 130 after Ctrl-C."""
    try:
        tokens = with_config_file(sys.argv[1:] if arguments is None else arguments)
        command, bound, _ = app.parse_args(tokens, print_error=False, exit_on_error=False)
        command(*bound.args, **bound.kwargs)
    except (InputError, CycloptsError) as error:
        _fail(str(error), 2)
    except OSError as error:
        _fail(f"{error.filename or 'a file'}: {error.strerror or error}", 2)
    except KeyboardInterrupt as stop:
        _fail(" ".join([str(stop) or "stopped.", *getattr(stop, "__notes__", ())]), 130)


def _fail(message: str, status: int) -> None:
    print(f"anabranch: {message}", file=sys.stderr)
    raise SystemExit(status)
