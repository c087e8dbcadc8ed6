"""The validated options of an audit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from negcal_assets.core.errors import InputError
from negcal_assets.core.names import validate_name
from negcal_assets.evaluation.score_sources import ScoreLocations
from negcal_assets.models.registry import MODELS, ModelSpec, parse_model_spec
from negcal_assets.readers import limits
from negcal_assets.stats.verdict import BASELINE_MODEL

DEFAULT_MODELS = ("kmer4", "kmer2")


@dataclass(frozen=True)
class AuditSettings:
    """The options of `negcal_assets.audit`, which documents them.

    Raises:
        InputError: There is no model or score, a name is invalid or repeated, or `width` is.
    """

    models: list[ModelSpec]
    score_columns: list[str]
    score_files: dict[str, ScoreLocations]
    held_out: bool
    width: int | None
    seed: int
    group_column: str | None

    def __post_init__(self) -> None:
        score_names = [*self.score_columns, *self.score_files]
        names = [*(spec.name for spec in self.models), *score_names]
        if not names:
            raise InputError("there is nothing to audit. Name a model, or give scores.")
        for name in names:
            validate_name("model", name)
            if name == BASELINE_MODEL or (name in score_names and name in MODELS):
                raise InputError(f"{name} is a built-in model. Give your own another name.")
            if names.count(name) > 1:
                raise InputError(f"two models or scores are named {name}. Rename or remove one.")
        if self.width is not None and not 2 <= self.width <= limits.MAX_SEQUENCE_LENGTH:
            raise InputError(f"width is {self.width}. Give 2 to {limits.MAX_SEQUENCE_LENGTH:,}.")


def parse_models(models: Any) -> list[ModelSpec]:
    """Parse names, estimators or study-file entries, or a mapping from name to estimator."""
    if models is None:
        models = DEFAULT_MODELS
    elif isinstance(models, Mapping):
        models = [{name: value} for name, value in models.items()]
    elif isinstance(models, str) or hasattr(models, "fit") or not isinstance(models, Iterable):
        models = [models]
    specs = [parse_model_spec(_to_study_entry(model)) for model in models]
    return [spec for index, spec in enumerate(specs) if spec not in specs[:index]]


def _to_study_entry(model: Any) -> str | Mapping[str, Any]:
    if isinstance(model, str):
        return model
    if not isinstance(model, Mapping):
        return {"name": getattr(model, "__name__", type(model).__name__), "factory": model}
    # {"kmer4": "kmer4"} names a built-in model in a mapping of estimators.
    built_in = [name for name, value in model.items() if isinstance(value, str) and value == name]
    return built_in[0] if built_in and len(model) == 1 else model
