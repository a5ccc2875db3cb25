"""The errors that a user can mend. The command prints them without a traceback."""


class InputError(ValueError):
    """A file, an option or a part that cannot be used; the message says what to change."""


class BrokenEnvironment(InputError):
    """An environment breaks one of the rules that an unbiased sampler needs."""


class BrokenReward(InputError):
    """A reward raised, or returned something that is not a log-reward."""


class TooLarge(InputError):
    """A space has more states than can be listed."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
