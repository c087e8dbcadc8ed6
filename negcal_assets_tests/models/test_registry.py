from inspect import signature
from pkgutil import resolve_name

import pytest

from negcal_assets.core.errors import InputError
from negcal_assets.models.registry import MODELS, USER_ESTIMATOR, ModelDefinition, parse_model_spec


class ConstantModel:
    def __init__(self, constant_score=0.0):
        self.constant_score = constant_score


def test_ids_in_cache_keys_are_unchanged():
    assert {name: MODELS[name].id for name in ("kmer4", "cnn", "splicebert")} == {
        "kmer4": "kmer:KmerModel",
        "cnn": "cnn:ConvolutionalModel",
        "splicebert": "language:LanguageModel",
    }
    assert USER_ESTIMATOR.id == "estimator:EstimatorModel"


@pytest.mark.parametrize("definition", [*MODELS.values(), USER_ESTIMATOR], ids=lambda d: d.id)
def test_every_declared_option_is_a_constructor_parameter(definition):
    declared = {*definition.options, *definition.study_options.values()}
    assert declared <= set(signature(resolve_name(definition.class_path)).parameters)


def test_one_registry_entry_adds_a_model_with_its_description_and_options(monkeypatch):
    definition = ModelDefinition(
        "constant",
        f"{__name__}:ConstantModel",
        "a constant score",
        study_options={"value": "constant_score"},
    )
    monkeypatch.setitem(MODELS, "constant", definition)
    spec = parse_model_spec({"name": "constant", "value": 2})
    assert spec.describe() == "constant (a constant score; value 2)"
    assert spec.build().constant_score == 2
    with pytest.raises(InputError, match="unknown option 'constant_score'"):
        parse_model_spec({"name": "constant", "constant_score": 2}).build()


def test_folder_option_locates_the_factory(tmp_path):
    (tmp_path / "custom.py").write_text("def create(): ...")
    entry = {"name": "custom", "factory": "custom.py:create", "folder": str(tmp_path)}
    assert parse_model_spec(entry).build().fingerprint()
