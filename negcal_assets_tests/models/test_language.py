"""Language-model loading and fine-tuning, on small generated checkpoints with random weights."""

import json
import shutil
from dataclasses import replace
from itertools import product

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sklearn.metrics import roc_auc_score
from tokenizers import Tokenizer, models, processors

from negcal_assets.core.errors import InputError
from negcal_assets.core.sequences import Sequences
from negcal_assets.models import checkpoints, language
from negcal_assets.models.base import assemble_score_matrix, plan_holdouts
from negcal_assets.models.language import Classifier, LanguageModel, tokenize_in_chunks
from negcal_assets_tests.models.planted import flip_fold_labels, simulate_motif_task

CPU = torch.device("cpu")
ARCHITECTURE = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": 34,
}
SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
# The tokens of "ACGUN" in each published format.
TOKENS_BY_FORMAT = {
    "model": [1, 6, 7, 8, 9, 10, 2],
    "splicebert": [1, 6, 7, 8, 9, 10, 2],
    "authors": [2, 6, 7, 8, 9, 5, 3],
}


@pytest.fixture(autouse=True)
def disable_hub(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


def create_masked_model(kind="bert", **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **ARCHITECTURE | settings)
    model = transformers.AutoModelForMaskedLM.from_config(config).eval()
    for tensor in model.parameters():  # so that no tensor equals a fresh one
        tensor.data += 0.05 * torch.randn_like(tensor)
    return model


def save_splicebert(directory, checkpoint_format, edit=lambda tensors: None):
    """Save a checkpoint in a published SpliceBERT format, and return its encoder."""
    directory.mkdir(parents=True, exist_ok=True)
    model = create_masked_model(vocab_size=10 if checkpoint_format == "authors" else 26)
    tensors = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    edit(tensors)
    if checkpoint_format == "authors":
        tensors["bert.embeddings.position_ids"] = torch.arange(34)[None]
        torch.save(tensors, directory / "pytorch_model.bin")
        model.config.save_pretrained(directory)
        (directory / "vocab.txt").write_text("\n".join([*SPECIAL_TOKENS, *"NACGT"]))
        return model.bert
    tensors["bert.pooler.dense.bias"] = torch.zeros(32)
    for old, new in (
        ("bert.", f"{checkpoint_format}."),
        ("LayerNorm", "layer_norm"),
        ("cls.", "lm_head."),
    ):
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    save_file(tensors, directory / "model.safetensors")
    config = {"model_type": "splicebert", "vocab_size": 25, "hidden_dropout": 0.05, **ARCHITECTURE}
    (directory / "config.json").write_text(json.dumps(config | {"attention_dropout": 0.02}))
    return model.bert


def save_wordpiece(directory, words, kind="bert", **settings):
    vocabulary = {token: i for i, token in enumerate([*SPECIAL_TOKENS, *words])}
    transformers.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(directory)
    model = create_masked_model(kind, vocab_size=len(vocabulary), pad_token_id=0, **settings)
    model.save_pretrained(directory)
    return model.base_model


def tokenize(checkpoint, text):
    (row,) = checkpoint.vocabulary.encode(Sequences.from_strings([text]))
    return checkpoint.vocabulary.pad_chunks([row])[0][0].tolist()


def assert_same_outputs(checkpoint, saved, tokens):
    tokens = torch.tensor([tokens])
    torch.testing.assert_close(checkpoint.encoder(tokens)[0], saved(tokens)[0], atol=1e-6, rtol=0)


@pytest.fixture
def small_model(tmp_path):
    save_splicebert(tmp_path / "weights", "model")
    return LanguageModel(str(tmp_path / "weights"), device="cpu", max_epochs=2)


@pytest.mark.parametrize("checkpoint_format", TOKENS_BY_FORMAT)
def test_published_format_reproduces_the_saved_encoder(tmp_path, checkpoint_format):
    saved = save_splicebert(tmp_path, checkpoint_format)
    checkpoint = checkpoints.load_checkpoint(str(tmp_path))
    assert tokenize(checkpoint, "ACGUN") == TOKENS_BY_FORMAT[checkpoint_format]
    assert_same_outputs(checkpoint, saved, TOKENS_BY_FORMAT[checkpoint_format])
    config = checkpoint.encoder.config
    dropouts = (config.hidden_dropout_prob, config.attention_probs_dropout_prob)
    assert dropouts == ((0.1, 0.1) if checkpoint_format == "authors" else (0.05, 0.02))
    assert config._attn_implementation == "sdpa"


@pytest.mark.parametrize("checkpoint_format", ["model", "authors"])
def test_a_planted_motif_is_learned(tmp_path, checkpoint_format):
    save_splicebert(tmp_path, checkpoint_format)
    task = simulate_motif_task(5000, (8, 9, 10), motif="UGCAUG")
    # Each negative is a shuffled positive, so composition is uninformative.
    rng = np.random.default_rng(1)
    strings = task.sequences.to_strings()
    strings[1::2] = ["".join(rng.permutation(list(text))) for text in strings[::2]]
    task = replace(task, sequences=Sequences.from_strings(strings))
    model = LanguageModel(str(tmp_path), device="cpu", max_epochs=8, encoder_learning_rate=3e-3)
    (fit,) = model.fit(task, [(0,)])
    assert roc_auc_score(task.labels[task.folds == 0], fit.scores) > 0.85


@pytest.mark.parametrize("checkpoint_format", ["model", "authors", "other"])
@pytest.mark.parametrize("defect", ["missing", "unused", "shape"])
def test_a_missing_or_unused_tensor_is_an_error(tmp_path, checkpoint_format, defect):
    def edit(tensors):
        bias = tensors.pop("bert.encoder.layer.0.output.dense.bias")
        if defect != "missing":
            tensors["bert.encoder.layer.0.output.dense.bias"] = bias[: 32 - (defect == "shape")]
        if defect == "unused":
            tensors["bert.encoder.layer.1.output.dense.bias"] = bias.clone()

    if checkpoint_format == "other":
        save_wordpiece(tmp_path, "ACGU")
        edit(tensors := load_file(tmp_path / "model.safetensors"))
        save_file({k: v.clone() for k, v in tensors.items()}, tmp_path / "model.safetensors")
    else:
        save_splicebert(tmp_path, checkpoint_format, edit)
    with pytest.raises(
        InputError, match=rf"(?s){defect}.*output\.dense\.bias|dense\.bias.*{defect}"
    ):
        checkpoints.load_checkpoint(str(tmp_path))


@pytest.mark.parametrize(
    ("kind", "words", "expected"),
    [
        ("bert", "UGCAN", [2, 8, 7, 6, 5, 3]),  # ten tokens like the authors', in another order
        ("roberta", "ACGT", [2, 5, 6, 7, 8, 3]),
        ("distilbert", list(map("".join, product("ACGT", repeat=3))), [2, 5 + 6, 5 + 27, 3]),
        ("bert", [*"ACGU", "##A", "##C", "##G", "##U"], [2, 5, 6, 7, 8, 3]),
    ],
)
def test_auto_model_uses_its_tokenizer(tmp_path, kind, words, expected):
    saved = save_wordpiece(tmp_path, words, kind)
    checkpoint = checkpoints.load_checkpoint(str(tmp_path))
    assert tokenize(checkpoint, "ACGU") == expected
    assert_same_outputs(checkpoint, saved, expected)
    task = simulate_motif_task(40, (6, 32, 33, 99))
    (fit,) = LanguageModel(str(tmp_path), device="cpu", max_epochs=1).fit(task, [(0,)])
    assert len(set(fit.scores)) > 4


def test_alphabet_is_detected_when_the_tokenizer_drops_unknown_characters(tmp_path):
    vocabulary = {token: i for i, token in enumerate(["<pad>", "</s>", *"ACGT", "GT"])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("G", "T")]))
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    create_masked_model(vocab_size=7).save_pretrained(tmp_path)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    assert tokenize(checkpoints.load_checkpoint(str(tmp_path)), "ACGU") == [2, 3, 6, 1]


def test_a_tokenizer_that_cannot_read_bases_is_an_error(tmp_path):
    save_wordpiece(tmp_path, ["A", "cat"])
    with pytest.raises(InputError, match="encodes neither"):
        checkpoints.load_checkpoint(str(tmp_path))


def test_a_checkpoints_code_runs_only_when_trusted(tmp_path, monkeypatch):
    directory, marker_file = tmp_path / "weights", tmp_path / "ran"
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "m"))
    saved = save_wordpiece(directory, "ACGU")
    (directory / "custom.py").write_text(
        f"import transformers\nopen({str(marker_file)!r}, 'w').close()\n"
        "class Config(transformers.BertConfig):\n    model_type = 'custom'\n"
        "class Model(transformers.BertModel):\n    config_class = Config\n"
    )
    config = json.loads((directory / "config.json").read_text())
    config.update(
        model_type="custom", auto_map={"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    )
    (directory / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="trust_remote_code: true"):
        next(LanguageModel(str(directory)).fit(simulate_motif_task(40), [(0,)]))
    assert not marker_file.exists()
    assert_same_outputs(
        checkpoints.load_checkpoint(str(directory), trust_remote_code=True), saved, [2, 5, 3]
    )
    assert marker_file.exists()


def test_unavailable_weights_raise_with_a_hint(tmp_path):
    with pytest.raises(InputError, match="hf download multimolecule/splicebert"):
        next(LanguageModel().fit(simulate_motif_task(40), [(0,)]))
    with pytest.raises(InputError, match=r"config\.json"):
        LanguageModel(str(tmp_path)).fingerprint()
    save_splicebert(tmp_path, "model")
    with pytest.raises(InputError, match="Specify the directory"):
        LanguageModel(str(tmp_path / "model.safetensors")).fingerprint()
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="Download the checkpoint again"):
        checkpoints.load_checkpoint(str(tmp_path))
    with pytest.raises(InputError, match="max_epochs"):
        LanguageModel(max_epochs=0)


def test_hub_name_loads_the_requested_revision_from_the_cache(tmp_path):
    cached = tmp_path / "hub" / "models--lab--small"
    save_splicebert(cached / "snapshots" / ("a" * 40), "model")
    saved = save_splicebert(cached / "snapshots" / ("b" * 40), "authors")
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text("a" * 40)
    (cached / "refs" / "old").write_text("b" * 40)
    assert_same_outputs(
        checkpoints.load_checkpoint("lab/small", "old"), saved, TOKENS_BY_FORMAT["authors"]
    )
    assert (
        LanguageModel("lab/small").fingerprint() != LanguageModel("lab/small", "old").fingerprint()
    )


def test_fingerprint_depends_on_content_and_not_on_path(small_model, tmp_path):
    copied = shutil.copytree(small_model.weights, tmp_path / "my copy [1]")
    (copied / "README.md").write_text("Notes")
    other = LanguageModel(str(copied))
    assert other.fingerprint() == small_model.fingerprint()
    save_splicebert(copied, "model", lambda t: t["bert.embeddings.LayerNorm.bias"].add_(1))
    retrained = other.fingerprint()
    (copied / "config.json").write_text("{}")
    assert len({small_model.fingerprint(), retrained, other.fingerprint()}) == 3


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-6), (True, 1e-2)])
def test_score_is_the_head_applied_to_mean_pooled_sequence_tokens(small_model, bfloat16, tolerance):
    checkpoint = checkpoints.load_checkpoint(small_model.weights)
    rows = [["ACGUAC"], ["GU" * 16], ["A" * 24, "CG" * 11 + "U", "U" * 23], ["CCGAUUAGC"]]
    sequences = Sequences.from_strings(["".join(chunks) for chunks in rows])
    classifier = Classifier(checkpoint, tokenize_in_chunks(checkpoint, sequences), CPU)
    classifier.mixed_precision = bfloat16
    for score, chunks in zip(classifier.score(np.arange(4)), rows, strict=True):
        states = [checkpoint.encoder(torch.tensor([tokenize(checkpoint, p)]))[0] for p in chunks]
        mean = torch.cat([state[0, 1:-1] for state in states]).mean(0)
        assert score == pytest.approx(classifier.head(mean).item(), abs=tolerance)
    assert sum(tensor.numel() for tensor in classifier.head.parameters()) == 32 * 128 + 128 + 129


def test_a_batch_split_into_passes_gives_the_same_gradients(small_model, monkeypatch):
    task, checkpoint = (
        simulate_motif_task(32, (6, 20, 70)),
        checkpoints.load_checkpoint(small_model.weights),
    )
    classifier = Classifier(checkpoint, tokenize_in_chunks(checkpoint, task.sequences), CPU).eval()
    classifier.mixed_precision = False
    labels = torch.tensor(task.labels, dtype=torch.float32)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(classifier(np.arange(32)), labels)
    expected = torch.autograd.grad(loss, list(classifier.parameters()))
    monkeypatch.setattr(classifier, "train", lambda: None)  # no dropout
    monkeypatch.setattr(language, "MAX_PASS_TOKENS", 60)
    classifier.accumulate_gradients(np.arange(32)[::-1], labels)
    torch.testing.assert_close([tensor.grad for tensor in classifier.parameters()], expected)


def test_training_in_bfloat16_stays_near_single_precision(small_model, monkeypatch):
    scores = []
    for bfloat16 in (False, True):
        monkeypatch.setattr(language, "has_bfloat16", lambda device, has=bfloat16: has)
        model = replace(small_model, max_epochs=1)
        scores.append(next(model.fit(simulate_motif_task(100, (8, 20)), [(0,)])).scores)
    assert 0 < np.abs(scores[0] - scores[1]).max() < 0.01


def test_column_is_independent_of_its_folds_labels(small_model):
    task = simulate_motif_task(80, (8, 20), folds=4)
    before, after = (
        assemble_score_matrix(task, small_model.fit(variant, plan_holdouts(4)))
        for variant in (task, flip_fold_labels(task, 2))
    )
    assert list((before != after).any(axis=0)) == [True, True, False, True]


def test_a_fit_depends_on_its_seed_and_on_no_other_fit(small_model):
    task = simulate_motif_task(100, (8, 20))
    *_, last = small_model.fit(task, [(0,), (2,), (1, 3)])
    torch.rand(1)
    np.testing.assert_array_equal(next(small_model.fit(task, [(1, 3)])).scores, last.scores)
    assert (next(small_model.fit(replace(task, seed=8), [(1, 3)])).scores != last.scores).all()


def test_scores_use_the_best_epochs_weights(small_model):
    task = simulate_motif_task(200, (12,), motif="")
    model = replace(small_model, max_epochs=12, encoder_learning_rate=3e-3)
    (fit,) = model.fit(task, [(0,)])
    assert fit.metadata["epochs"] == fit.metadata["best_epoch"] + 4
    (stopped,) = replace(model, max_epochs=fit.metadata["best_epoch"]).fit(task, [(0,)])
    np.testing.assert_array_equal(stopped.scores, fit.scores)


def test_fits_are_yielded_incrementally_and_torch_state_is_restored(small_model):
    def get_torch_state():
        mode = torch.get_deterministic_debug_mode()
        return torch.get_rng_state().tolist(), torch.get_num_threads(), mode

    fractions, before = [], get_torch_state()
    fits = small_model.fit(
        replace(simulate_motif_task(100, (12,)), report_progress=fractions.append), [(0,), (1,)]
    )
    first = next(fits)
    assert fractions[-1] == 0.5 and get_torch_state() == before
    assert len(list(fits)) == 1
    assert fractions == sorted(fractions) and fractions[-1] == 1 and get_torch_state() == before
    assert json.loads(json.dumps(first.metadata)) == first.metadata
    assert (first.metadata["device"], first.metadata["epochs"]) == ("cpu", 2)
