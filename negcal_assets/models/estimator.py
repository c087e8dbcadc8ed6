"""A user's scikit-learn-style estimator, cloned for each fit."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from negcal_assets.core.errors import InputError, NegcalError, format_unknown_name
from negcal_assets.core.files import compute_digest, compute_file_checksum, require_file
from negcal_assets.core.seeds import derive_seed
from negcal_assets.models.base import Holdout, HoldoutFit, TrainingTask
from negcal_assets.stats.probabilities import convert_to_logits

SCORING_METHODS = ("decision_function", "predict_proba")


class EstimatorModel:
    """Adapts an estimator with `fit(sequences, labels)` and one of `SCORING_METHODS`.

    Args:
        factory: `module:name`, `file.py:name`, an estimator, or a callable that returns one.
        parameters: Keyword arguments of the callable, or parameters to set on the estimator.
        directory: The base of a relative file path, and the first entry of the import path.
    """

    def __init__(
        self, factory: Any, parameters: Mapping[str, Any] | None = None, directory: str | Path = "."
    ) -> None:
        self.factory, self.parameters = factory, dict(parameters or {})
        self._directory, self._file = Path(directory).absolute(), None
        self._label = factory if isinstance(factory, str) else _get_definition(factory).__name__
        if isinstance(factory, str):
            self._module, _, self._attribute = factory.rpartition(":")
            if not self._module or not self._attribute.isidentifier():
                raise InputError(
                    f"{factory!r} does not name a factory. Use module:function or "
                    "file.py:function, where the function returns a new estimator."
                )
            if self._module.endswith(".py"):
                self._file = self._directory / Path(self._module).expanduser()
                require_file(self._file)
            elif (file := self._directory / f"{self._module}.py").is_file():
                self._file = file

    def fingerprint(self) -> str:
        """Return a hash of the factory's source file and parameters, but not of its imports."""
        if isinstance(self.factory, str):
            identity, file = self._attribute, self._file or self._find_installed_file()
        else:
            identity, file = repr(_get_parameters(self.factory)), None
            with suppress(TypeError, OSError):  # defined in a notebook
                file = Path(inspect.getfile(_get_definition(self.factory)))
        source_checksum = compute_file_checksum(file) if file and file.is_file() else None
        return compute_digest([identity, source_checksum, repr(sorted(self.parameters.items()))])

    def fit(self, task: TrainingTask, holdouts: Sequence[Holdout]) -> Iterator[HoldoutFit]:
        with self._wrap_user_code("failed to load", InputError):
            factory = self._load_factory()
        sequences = np.array(task.sequences.to_strings(), object)
        for fit_count, holdout in enumerate(holdouts, 1):
            is_holdout = task.get_fold_mask(holdout)
            with self._wrap_user_code("failed to create an estimator", InputError):
                estimator = self._create_estimator(
                    factory, derive_seed(task.seed, *holdout) % 2**31
                )
            with self._wrap_user_code("failed in fit"):
                estimator.fit(sequences[~is_holdout].tolist(), task.labels[~is_holdout].astype(int))
            scores = self._predict_logits(estimator, sequences[is_holdout].tolist())
            task.report_progress(fit_count / len(holdouts))
            yield HoldoutFit(holdout, scores)

    def _load_factory(self) -> Any:
        if not isinstance(self.factory, str):
            return self.factory
        # A file is executed on every load, so that the fitted code matches the fingerprint.
        namespace = (
            runpy.run_path(str(self._file)) if self._file else vars(import_module(self._module))
        )
        if self._attribute not in namespace:
            names = [
                name for name, value in namespace.items() if callable(value) and name[0] != "_"
            ]
            raise InputError(
                f"{self._module}: {format_unknown_name('factory', self._attribute, names)}"
            )
        return namespace[self._attribute]

    def _find_installed_file(self) -> Path:
        with self._wrap_user_code("failed to load", InputError):
            spec = find_spec(self._module)
        if spec is None:
            raise InputError(
                f"{self._label}: module {self._module} is not installed or in {self._directory}."
            )
        return Path(spec.origin or "")

    def _create_estimator(self, factory: Any, seed: int) -> Any:
        from sklearn.base import clone

        is_estimator = hasattr(factory, "fit") and not isinstance(factory, type)
        template = factory if is_estimator or not callable(factory) else factory(**self.parameters)
        estimator = clone(template, safe=False)
        if is_estimator and self.parameters:
            estimator.set_params(**self.parameters)
        if not hasattr(estimator, "fit") or not any(
            hasattr(estimator, method) for method in SCORING_METHODS
        ):
            raise InputError(
                f"{self._label} returned a {type(estimator).__name__}, which is not an estimator. "
                "It needs fit(sequences, labels), and decision_function or predict_proba."
            )
        unseeded_parameters = [
            name
            for name, value in _get_parameters(estimator).items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        if unseeded_parameters and hasattr(estimator, "set_params"):
            estimator.set_params(**dict.fromkeys(unseeded_parameters, seed))
        elif unseeded_parameters:
            estimator.random_state = seed
        return estimator

    def _predict_logits(self, estimator: Any, sequences: list[str]) -> np.ndarray:
        method = next(name for name in SCORING_METHODS if hasattr(estimator, name))
        with self._wrap_user_code(f"failed in {method}"):
            scores = np.asarray(getattr(estimator, method)(sequences), float)
        row_count = len(sequences)
        if scores.shape not in ((row_count,), (row_count, 1), (row_count, 2)):
            raise NegcalError(
                f"{self._label}: {method} returned shape {scores.shape} for {row_count} sequences. "
                "Expected one score per sequence, or one per sequence and class."
            )
        if not (np.abs(scores) < np.finfo(np.float32).max).all():
            raise NegcalError(f"{self._label}: {method} returned NaN or infinity.")
        scores = scores.reshape(row_count, -1)
        if method == "decision_function":
            return scores[:, -1] - scores[:, :-1].sum(axis=1)
        if scores.min() < 0 or scores.max() > 1:
            raise NegcalError(
                f"{self._label}: predict_proba returned values outside [0, 1]. "
                "If they are logits, rename the method to decision_function."
            )
        return convert_to_logits(scores[:, -1])

    @contextmanager
    def _wrap_user_code(
        self, failure: str, error_type: type[NegcalError] = NegcalError
    ) -> Iterator[None]:
        """Put the user's directory on `sys.path`, redirect stdout, and locate any exception.

        An exception is re-raised as `error_type`, with `failure` and the user's file and line.
        """
        directory = str(self._file.parent if self._file else self._directory)
        sys.path.insert(0, directory)
        try:
            with redirect_stdout(sys.stderr):
                yield
        except NegcalError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            user_locations = [
                f" ({frame.filename}, line {frame.lineno})"
                for frame in frames
                if frame.filename.startswith(directory)
                and frame.filename != __file__
                and "site-packages" not in frame.filename
            ]
            location = user_locations[-1] if user_locations else ""
            raise error_type(
                f"{self._label} {failure}{location}: {type(error).__name__}: {error}"
            ) from error
        finally:
            sys.path.remove(directory)


def _get_definition(factory: Any) -> Any:
    """Return `factory` if it is a function or class, and otherwise its class."""
    return factory if inspect.isroutine(factory) or isinstance(factory, type) else type(factory)


def _get_parameters(estimator: Any) -> dict[str, Any]:
    if _get_definition(estimator) is estimator:
        return {"name": estimator.__qualname__}
    if hasattr(estimator, "get_params"):
        return dict(estimator.get_params())
    return dict(getattr(estimator, "__dict__", {}))
