"""Validation of names that appear in paths, partition keys, HTML pages and spreadsheets."""

import re

from negcal_assets.core.errors import InputError

MAX_NAME_LENGTH = 80

# Each rule is a pattern, and a description of its characters for the error message.
_DEFAULT_RULE = (re.compile(r"\w([\w.+-]*[\w+-])?"), "letters, digits and _ . + -")
_TEXT_RULE = (re.compile(r"\w[\w .,:+'/()-]*"), "letters, digits, spaces and _ . , : + ' / ( ) -")
_ASSET_PREFIX_RULE = (re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*"), "ASCII letters, digits, _ and -")
_RULES_BY_KIND = {"protein": _TEXT_RULE, "cell line": _TEXT_RULE, "model": _ASSET_PREFIX_RULE}


def validate_name(kind: str, name: str, location: str = "") -> str:
    """Return `name` if it is valid.

    Args:
        kind: What the name identifies, such as "dataset" or "cell line". It selects the rule.
        name: The name to validate.
        location: The file and line of the name, as a prefix for the error message.

    Raises:
        InputError: `name` is too long, or has a character that is not allowed for `kind`.
    """
    pattern, allowed_characters = _RULES_BY_KIND.get(kind, _DEFAULT_RULE)
    if len(name) > MAX_NAME_LENGTH or not pattern.fullmatch(name):
        prefix = f"{location}: " if location else ""
        raise InputError(
            f"{prefix}{name[: MAX_NAME_LENGTH + 1]!r} is not a safe {kind} name. Start with a "
            f"letter or digit, and use at most {MAX_NAME_LENGTH} of: {allowed_characters}"
        )
    return name
