"""The possible verdicts. `stats.verdict` has the rule that decides between them."""

from enum import StrEnum


class Verdict(StrEnum):
    """The values of the `verdict` column."""

    GAIN = "gain"
    NO_CLEAR_GAIN = "no_clear_gain"
    INVERTED = "inverted"
    NOT_ASSESSABLE = "not_assessable"

    @property
    def label(self) -> str:
        return self.replace("_", " ")
