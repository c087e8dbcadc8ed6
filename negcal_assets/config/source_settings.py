"""The study keys that select datasets, and that configure their download and its schedule."""

import os
import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints, ValidationInfo, field_validator

from negcal_assets.core.errors import InputError

PAPER, ENCODE = "paper", "encode"
BUILT_IN_STUDIES = (PAPER, ENCODE)
SUPPLIED = "supplied"  # the value of `folds` that selects a benchmark's own folds
DEFAULT_CRON_SCHEDULE = "0 3 * * 1"  # the default cron expression

Md5 = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{32}$", to_lower=True)]


class SourceSettings(BaseModel):
    """Each field is a key of the study file. docs/encode.md describes them."""

    proteins: list[str] | None = Field(None, min_length=1)
    cell_lines: list[str] | None = Field(None, min_length=1)
    accessions: list[str] | None = Field(None, min_length=1)
    exclude_datasets: str | list[str] | None = None
    exclude_proteins: str | list[str] | None = None
    panel: Literal["all", "every_second"] | None = None
    md5: dict[str, Md5] | None = None
    encode_url: str | None = None
    gencode_url: str | None = None
    schedule: str | bool | None = None

    def get_encode_mirror(self) -> str | None:
        """Return `encode_url`, or else NEGCAL_ENCODE_URL, or None if neither is set."""
        return self.encode_url or _get_url_from_environment("NEGCAL_ENCODE_URL")

    def get_gencode_mirror(self) -> str | None:
        """Return `gencode_url`, or else NEGCAL_GENCODE_URL, or None if neither is set."""
        return self.gencode_url or _get_url_from_environment("NEGCAL_GENCODE_URL")

    @field_validator("proteins", "cell_lines", "accessions", mode="before")
    @classmethod
    def _split_on_commas(cls, value: Any) -> Any:
        items = re.findall(r"[^,\s][^,]*", value) if isinstance(value, str) else value
        return [str(item).strip() for item in items] if isinstance(items, list) else items

    @field_validator("encode_url", "gencode_url")
    @classmethod
    def _validate_mirror(cls, value: str | None, info: ValidationInfo) -> str | None:
        return _validate_base_url(value, str(info.field_name))

    @field_validator("schedule")
    @classmethod
    def _validate_schedule(cls, value: str | bool | None) -> str | bool | None:
        if not isinstance(value, str):
            return value
        from cronsim import CronSim, CronSimError

        try:
            if len(value.split()) == 5 and next(CronSim(value, datetime.now()), None):
                return " ".join(value.split())
        except CronSimError:
            pass
        raise InputError(
            f'schedule must be on, off or a cron expression such as "{DEFAULT_CRON_SCHEDULE}"; '
            f"got {value!r}."
        )


def _get_url_from_environment(variable: str) -> str | None:
    return _validate_base_url(os.environ.get(variable) or None, variable)


def _validate_base_url(url: str | None, setting_name: str) -> str | None:
    if url is not None and not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", url):
        raise InputError(f"{setting_name} must be an http or https URL with no query; got {url!r}.")
    return url
