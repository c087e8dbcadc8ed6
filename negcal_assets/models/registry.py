"""The models that a study or an audit can name. A built-in model is one entry of `MODELS`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from negcal_assets.core.errors import InputError, format_unknown_name
from negcal_assets.core.names import validate_name

if TYPE_CHECKING:
    from negcal_assets.models.base import Model

MAX_K = 6
DIRECTORY_OPTION = "folder"  # the study key for the directory of a user's code
UNDESCRIBED_OPTIONS = (DIRECTORY_OPTION, "device")  # omitted from the methods text


@dataclass(frozen=True)
class ModelDefinition:
    """How to construct and describe one type of model.

    Attributes:
        id: Hashed into cache keys, so it must never change.
        class_path: `module:class`, imported only when the model is built.
        description: A noun phrase for the methods text.
        options: Fixed constructor arguments. They are hashed into cache keys.
        study_options: The constructor parameter for each option that a study file may set. The
            keys are in users' files and in cache keys, so they must never change.
        required_packages: The packages that it needs from the `neural` extra.
        version: Increment it when the model's scores change, to invalidate the stored ones.
    """

    id: str
    class_path: str
    description: str
    options: Mapping[str, Any] = field(default_factory=dict)
    study_options: Mapping[str, str] = field(default_factory=dict)
    required_packages: tuple[str, ...] = ()
    version: int = 1


MODELS = {
    **{
        f"kmer{k}": ModelDefinition(
            "kmer:KmerModel",
            "negcal_assets.models.kmer:KmerModel",
            f"logistic regression on {k}-mer counts",
            {"k": k},
        )
        for k in range(1, MAX_K + 1)
    },
    "cnn": ModelDefinition(
        "cnn:ConvolutionalModel",
        "negcal_assets.models.cnn:ConvolutionalModel",
        "a small convolutional network",
        study_options={"device": "device"},
        required_packages=("torch",),
    ),
    "splicebert": ModelDefinition(
        "language:LanguageModel",
        "negcal_assets.models.language:LanguageModel",
        "a fine-tuned language model",
        study_options={
            "weights": "weights",
            "revision": "revision",
            "trust_remote_code": "trust_remote_code",
            "device": "device",
            "max_epochs": "max_epochs",
            "encoder_learning_rate": "encoder_learning_rate",
            "head_learning_rate": "head_learning_rate",
        },
        required_packages=("torch", "transformers"),
    ),
}
USER_ESTIMATOR = ModelDefinition(
    "estimator:EstimatorModel",
    "negcal_assets.models.estimator:EstimatorModel",
    "user-supplied",
    study_options={"factory": "factory", "parameters": "parameters", DIRECTORY_OPTION: "directory"},
)
SUPPLIED_SCORES = ModelDefinition("scores made elsewhere", "", "scores made elsewhere")


@dataclass(frozen=True)
class ModelSpec:
    """A model definition with the name and the options that the user specified."""

    name: str
    definition: ModelDefinition
    options: Mapping[str, Any] = field(default_factory=dict)
    cross_fit: bool = True

    @property
    def is_neural(self) -> bool:
        return bool(self.definition.required_packages)

    @property
    def is_supplied(self) -> bool:
        """Whether the user supplies its scores in files, so that there is no model to build."""
        return self.definition is SUPPLIED_SCORES

    @property
    def k(self) -> int | None:
        """The k-mer length, or None for any other type of model."""
        return self.definition.options.get("k")

    def describe(self) -> str:
        """Return the model's name, description and scalar options, for the methods text."""
        options = [
            f"{key} {value}"
            for key, value in self.options.items()
            if key not in UNDESCRIBED_OPTIONS and isinstance(value, str | int | float)
        ]
        return f"{self.name} ({'; '.join([self.definition.description, *options])})"

    def require_packages(self) -> None:
        """Raise `InputError` if one of the model's required packages is not installed."""
        if missing := [
            package for package in self.definition.required_packages if not find_spec(package)
        ]:
            raise InputError(
                f"model {self.name} needs {' and '.join(missing)}. Install negcal with its "
                "`neural` extra: in a checkout, pip install '.[neural]'."
            )

    def build(self) -> Model:
        """Construct the model. Raises `InputError` for a missing package or an invalid option."""
        self.require_packages()
        parameter_names = self.definition.study_options
        for option in self.options:
            if option not in parameter_names:
                valid_options = ["cross_fit", *parameter_names]
                raise InputError(
                    f"model {self.name}: {format_unknown_name('option', option, valid_options)}"
                )
        arguments = {parameter_names[option]: value for option, value in self.options.items()}
        model_class = resolve_name(self.definition.class_path)
        return model_class(**self.definition.options, **arguments)


def parse_model_spec(entry: str | Mapping[str, Any]) -> ModelSpec:
    """Parse one entry of a study's `models`.

    Args:
        entry: `kmer4`, `module:factory`, `name=module:factory`, `{name: module:factory}`, or a
            mapping of `name` and options. The option `weights` selects a language model.

    Raises:
        InputError: The name is invalid, unknown or reserved, or `cross_fit` is not a boolean.
    """
    options = _normalize_entry(entry)
    name, cross_fit = str(options.pop("name")), options.pop("cross_fit", True)
    validate_name("model", name)
    if not isinstance(cross_fit, bool):
        raise InputError(f"model {name}: cross_fit must be true or false; got {cross_fit!r}.")
    if "factory" in options:
        definition = USER_ESTIMATOR
    elif "weights" in options:
        definition = MODELS["splicebert"]
    elif name not in MODELS:
        raise InputError(
            f"{format_unknown_name('model', name, MODELS)} Custom models use module:factory."
        )
    else:
        definition = MODELS[name]
    if MODELS.get(name, definition) is not definition:
        raise InputError(f"{name} is a built-in model. Use another name for a custom model.")
    return ModelSpec(name, definition, options, cross_fit)


def make_supplied_scores_spec(name: str) -> ModelSpec:
    """Return the spec of a user's score files. Raises `InputError` if `name` is reserved."""
    if validate_name("model", name) in MODELS:
        raise InputError(f"{name} is a built-in model. Use another name for supplied scores.")
    return ModelSpec(name, SUPPLIED_SCORES)


def resolve_model_locations(entry: Any, base_directory: Path) -> Any:
    """Return `entry` with absolute paths to its code or weights, for use in any process."""
    if not isinstance(entry, str | Mapping):
        return entry
    options = _normalize_entry(entry)
    if (
        isinstance(weights := options.get("weights"), str)
        and (directory := base_directory / Path(weights).expanduser()).is_dir()
    ):
        return options | {"weights": str(directory.resolve())}
    if "factory" not in options:
        return entry
    top_level_module = str(options["factory"]).rpartition(":")[0].partition(".")[0]
    search_directories = (
        [base_directory / options[DIRECTORY_OPTION]]
        if DIRECTORY_OPTION in options
        else [base_directory, Path.cwd()]
    )
    matches = (
        path
        for path in search_directories
        if (path / top_level_module).exists() or (path / f"{top_level_module}.py").exists()
    )
    return options | {DIRECTORY_OPTION: str(next(matches, search_directories[0]).resolve())}


def _normalize_entry(entry: str | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(entry, str):
        name, _, factory = entry.rpartition("=")
        if ":" not in factory:
            return {"name": entry}
        return {"name": name or factory.rpartition(":")[2], "factory": factory}
    if "name" in entry:
        return dict(entry)
    if len(entry) != 1:
        raise InputError(f"the model {dict(entry)} has no name. Add `name:`.")
    ((name, value),) = entry.items()
    return {"name": name, **(value if isinstance(value, Mapping) else {"factory": value})}
