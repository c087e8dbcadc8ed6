"""The assertion counts, errors and notes of one verification check."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from negcal_assets.core.errors import NegcalError


@dataclass
class CheckResult:
    """The result of one check, which the check function fills in.

    Attributes:
        required_count: The number of assertions that the study requires. It is counted from the
            study, independently of the assertions, so a check that skips work fails.
        assertion_count: The number of assertions that were evaluated.
        errors: The message of each failed assertion and each captured exception.
        notes: Remarks that do not affect the verdict.
    """

    required_count: int = 0
    assertion_count: int = 0
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def expect_true(self, condition: object, message: str) -> bool:
        """Count one assertion, record `message` if `condition` is false, and return its truth."""
        self.assertion_count += 1
        if not condition:
            self.errors.append(message)
        return bool(condition)

    def expect_close(
        self, label: str, reported: float, recomputed: float, tolerance: float
    ) -> None:
        """Count one assertion that the value named `label` is within the absolute `tolerance`."""
        # The equality test covers infinities, whose difference is NaN.
        is_close = reported == recomputed or abs(reported - recomputed) <= tolerance
        is_close |= math.isnan(reported) and math.isnan(recomputed)  # a cell may have no interval
        message = f"{label} is {reported:.8f}, and recomputing gives {recomputed:.8f}"
        self.expect_true(is_close, message)

    def merge_assertions(self, other: CheckResult) -> None:
        """Add the assertion count and the errors of `other` to this result."""
        self.assertion_count += other.assertion_count
        self.errors += other.errors

    @contextmanager
    def capture_errors(self, label: str) -> Iterator[None]:
        """Record an exception from corrupt data named `label`, so that other checks continue."""
        try:
            yield
        except NegcalError as error:
            self.errors.append(str(error))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            self.errors.append(f"{label} could not be checked: {type(error).__name__}: {error}")

    @property
    def failure_messages(self) -> list[str]:
        """The distinct errors, followed by a message if too few assertions ran."""
        messages = list(dict.fromkeys(self.errors))
        if self.assertion_count < self.required_count:
            messages.append(
                f"only {self.assertion_count:,} of the {self.required_count:,} assertions that "
                "the study needs ran"
            )
        return messages

    @property
    def failed(self) -> bool:
        return bool(self.failure_messages)

    @property
    def verdict(self) -> str:
        """`FAILED`, `passed`, or `not assessable` if no assertion applied."""
        if self.failed:
            return "FAILED"
        return "passed" if self.assertion_count else "not assessable"
