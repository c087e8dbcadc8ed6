"""The study file: its schema, and parsing it with command-line overrides."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import Field, ValidationError, field_validator, model_validator

from negcal_assets.config.source_settings import BUILT_IN_STUDIES, PAPER, SUPPLIED, SourceSettings
from negcal_assets.controls.registry import CONTROLS
from negcal_assets.core.errors import InputError, format_unknown_name
from negcal_assets.core.names import validate_name
from negcal_assets.core.settings import Settings
from negcal_assets.models.registry import (
    ModelSpec,
    make_supplied_scores_spec,
    parse_model_spec,
    resolve_model_locations,
)
from negcal_assets.negatives.base import SamplingProtocol
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.readers.text import read_text
from negcal_assets.stats.panel import PAPER_ARMS

# The keys whose value is a path or URL, each with the keywords that it also accepts.
_KEYWORDS_BY_LOCATION_KEY = {
    "genome": (),
    "annotation": (),
    "datasets": BUILT_IN_STUDIES,
    "benchmark": (),
    "folds": ("auto", PAPER, SUPPLIED),
    "store": (),
    "exclude_datasets": (PAPER,),
    "exclude_proteins": (PAPER,),
}
_URL_SCHEME = re.compile(r"[a-z][a-z0-9+]+://")


class Study(SourceSettings, Settings):
    """A validated study file. Each field is a key, and each location an absolute path or a URL."""

    genome: str = ""
    annotation: str = ""
    datasets: str | list[dict[str, Any]] = ""
    benchmark: str = ""
    arms: list[str] = Field(list(PAPER_ARMS), min_length=1)
    models: list[str | dict[str, Any]] = ["kmer4", "kmer2"]
    scores: dict[str, str] = {}
    folds: str = "auto"
    chromosomes: list[str] | None = None
    span_arms: list[str] | None = None
    ratio: list[str] | None = Field(None, min_length=2, max_length=2)
    controls: list[str] = Field([])
    expression: dict[str, Annotated[list[str], Field(min_length=1)]] | None = None
    store: str | None = None
    simulated: bool = False

    @cached_property
    def model_specs(self) -> dict[str, ModelSpec]:
        """The entries of `models` and of `scores`, by model name."""
        specs = [*map(parse_model_spec, self.models), *map(make_supplied_scores_spec, self.scores)]
        return {spec.name: spec for spec in specs}

    @property
    def protocols(self) -> dict[str, SamplingProtocol]:
        """The protocol of each arm. A benchmark's arms have none, even if named like one."""
        return {} if self.benchmark else {arm: PROTOCOLS[arm] for arm in self.arms}

    def to_yaml(self) -> str:
        """Return the text of an equivalent study file, with the method's settings last."""
        fields = self.model_dump(exclude_none=True)
        fields = {name: value for name, value in fields.items() if value not in ("", {})}
        method_settings = {name: fields.pop(name) for name in Settings.model_fields}
        return yaml.safe_dump(fields | method_settings, sort_keys=False, allow_unicode=True)

    @field_validator(
        "arms", "span_arms", "ratio", "models", "chromosomes", "controls", mode="before"
    )
    @classmethod
    def _normalize_lists(cls, value: Any) -> Any:
        return _normalize_list(value)

    @field_validator("controls")
    @classmethod
    def _expand_controls(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in ("all", *CONTROLS):
                raise InputError(format_unknown_name("control", name, ["all", *CONTROLS]))
        return [name for name in CONTROLS if name in names or "all" in names]

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if self.benchmark:
            self._validate_benchmark_keys()
        else:
            self._validate_peak_keys()
        # Unless `arms` is set, a benchmark's arms are unknown until the benchmark is read.
        if "arms" in self.model_fields_set or self.datasets:
            for key, arms in (("span_arms", self.span_arms), ("ratio", self.ratio)):
                for arm in arms or ():
                    if arm not in self.arms:
                        raise InputError(f"{key} has {arm}, and arms does not. Add it to arms.")
        if len(self.model_specs) < len(self.models) + len(self.scores):
            raise InputError("two models have the same name. Set a distinct `name:` for each.")
        return self

    def _validate_benchmark_keys(self) -> None:
        if self.datasets:
            raise InputError("datasets and benchmark are mutually exclusive. Remove one.")
        if self.annotation and not self.genome:
            raise InputError("annotation is set, and genome is missing. Add genome.")
        for arm in self.arms:
            validate_name("arm", arm)

    def _validate_peak_keys(self) -> None:
        for key, value in self.get_values("genome", "annotation", "datasets").items():
            if not value:
                raise InputError(f"{key} is missing. Add it.")
        if self.folds == SUPPLIED:
            raise InputError("folds: supplied requires a benchmark. Use auto, paper or a fold map.")
        for arm in self.arms:
            if validate_name("arm", arm) not in PROTOCOLS:
                raise InputError(format_unknown_name("arm", arm, PROTOCOLS))


def is_url(location: str) -> bool:
    """Return whether `location` starts with a URL scheme, such as https:// or gs://."""
    return bool(_URL_SCHEME.match(location))


def resolve_location(location: str, base: Path) -> str:
    """Return a URL unchanged, or a path made absolute against the directory `base`."""
    return location if is_url(location) else str((base / Path(location).expanduser()).resolve())


def read_study(path: Path, overrides: Iterable[str] = ()) -> Study:
    """Read the study file at `path`, or raise InputError. See `parse_study` for `overrides`."""
    fields = _parse_yaml(read_text(path), str(path))
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a study file. It must be a YAML mapping of `key: value`.")
    return parse_study(fields, path.parent, overrides, str(path))


def parse_study(
    fields: Mapping[str, Any], base: Path, overrides: Iterable[str], source_name: str
) -> Study:
    """Validate the keys of a study.

    Args:
        fields: Values by study key. None selects the default.
        base: The directory against which relative paths in `fields` are resolved.
        overrides: KEY=VALUE strings that replace entries of `fields`. VALUE is YAML, and its
            paths are relative to the working directory.
        source_name: The origin of `fields`, for error messages.

    Raises:
        InputError: A key is unknown, missing or invalid.
    """
    override_fields = _resolve_locations(dict(map(_parse_override, overrides)), Path.cwd())
    source_name += " with --set" if override_fields else ""
    fields = _resolve_locations(fields, base) | override_fields
    try:
        return Study(**{str(key): value for key, value in fields.items() if value is not None})
    except ValidationError as error:
        messages = dict.fromkeys(map(_format_validation_error, error.errors()))
        raise InputError(f"{source_name}: {' '.join(messages)}") from None


def _normalize_list(value: Any) -> Any:
    """Split a string such as `gc,dinuc`, convert integers to strings, and drop duplicates."""
    if isinstance(value, str):
        value = re.findall(r"[^,\s]+", value)
    if not isinstance(value, list):
        return value
    items = [str(item) if isinstance(item, int) else item for item in value]
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _resolve_locations(fields: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """Make every path absolute. Values of the wrong type are left for validation to reject."""

    def resolve_keys(mapping: Any, *keys: str) -> Any:
        if not isinstance(mapping, dict):
            return mapping
        string_keys = (key for key in keys if isinstance(mapping.get(key), str))
        return mapping | {key: resolve_location(mapping[key], base) for key in string_keys}

    location_keys = [
        key
        for key, keywords in _KEYWORDS_BY_LOCATION_KEY.items()
        if fields.get(key) not in keywords
    ]
    fields = resolve_keys(dict(fields), *location_keys)
    if isinstance(fields.get("datasets"), list):
        fields["datasets"] = [resolve_keys(row, "peaks") for row in fields["datasets"]]
    if isinstance(scores := fields.get("scores"), dict):
        fields["scores"] = resolve_keys(scores, *scores)
    if isinstance(models := _normalize_list(fields.get("models")), list):
        fields["models"] = [resolve_model_locations(entry, base) for entry in models]
    if isinstance(fields.get("expression"), dict):
        fields["expression"] = {
            str(cell_line): [
                resolve_location(table, base) if isinstance(table, str) else table
                for table in (tables if isinstance(tables, list) else [tables])
            ]
            for cell_line, tables in fields["expression"].items()
        }
    return fields


def _parse_override(text: str) -> tuple[str, Any]:
    key, separator, value = text.partition("=")
    if not separator:
        raise InputError(f"--set {text} has no value. Write KEY=VALUE, such as seed=8.")
    return key.strip(), _parse_yaml(value, f"--set {key}")


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, of which SafeLoader silently keeps the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str, source_name: str) -> Any:
    try:
        return yaml.load(text.expandtabs(2).replace("\u00a0", " "), _UniqueKeyLoader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{source_name}{line} is not valid YAML: {problem}. Fix it.") from None


def _format_validation_error(details: Mapping[str, Any]) -> str:
    """Format one entry of pydantic's `ValidationError.errors()`."""
    key = str(details["loc"][0]) if details["loc"] else ""
    if details["type"] == "extra_forbidden":
        return format_unknown_name("key", key, Study.model_fields, max_listed=50)
    if details["type"] == "missing":
        return f"{key} is missing. Add it."
    if details["type"] == "value_error":
        return str(details["ctx"]["error"])
    return f"{key} is {str(details['input'])[:80]!r}: {details['msg'].lower()}."
