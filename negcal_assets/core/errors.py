"""Exceptions whose message is written for users and printed without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

EXIT_FAILURE, EXIT_BAD_INPUT = 1, 2  # process exit statuses


class NegcalError(Exception):
    """An operation failed for the reason that the message states."""


class InputError(NegcalError, ValueError):
    """The user's input is invalid. The message names the file, the cause and the remedy."""


def format_unknown_name(
    kind: str, name: str, valid_names: Iterable[str], *, max_listed: int = 30
) -> str:
    """Return the error message for a `name` that is not in `valid_names`.

    Args:
        kind: What the name identifies, such as "model" or "arm".
        name: The invalid name.
        valid_names: The accepted names. The closest match is suggested.
        max_listed: The maximum number of `valid_names` to list.
    """
    choices = list(valid_names)
    close_matches = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {close_matches[0]!r}?" if close_matches else ""
    choice_list = ", ".join(choices[:max_listed]) + (", ..." if len(choices) > max_listed else "")
    return f"unknown {kind} {name!r}.{hint} Choose from: {choice_list}."
