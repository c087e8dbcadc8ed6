"""Strict loading of a pretrained encoder: no weight is ever randomly initialized."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import logging

from negcal_assets.core.errors import InputError
from negcal_assets.models.tokens import (
    Vocabulary,
    create_nucleotide_vocabulary,
    create_tokenizer_vocabulary,
)
from negcal_assets.models.weight_files import list_weight_files, resolve_checkpoint_directory

SPLICEBERT_DEFAULTS: dict[str, Any] = {
    "hidden_size": 512,
    "num_hidden_layers": 6,
    "num_attention_heads": 16,
    "intermediate_size": 2048,
    "max_position_embeddings": 1026,
    "type_vocab_size": 2,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
}
MULTIMOLECULE_TO_BERT_KEYS = {
    "hidden_dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
MULTIMOLECULE_VOCABULARY = create_nucleotide_vocabulary(
    [6, 7, 8, 9, 10], start_token=1, end_token=2
)
AUTHORS_VOCABULARY = create_nucleotide_vocabulary([6, 7, 8, 9, 5], start_token=2, end_token=3)
AUTHORS_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "N", "A", "C", "G", "T"]
TENSOR_NAME_PREFIX = re.compile(r"^(model|splicebert|bert)\.")
NON_ENCODER_TENSOR = re.compile(r"(lm_head|cls|pooler)\.|embeddings\.position_ids$")
UNLIMITED_TOKEN_COUNT = 1 << 30


@dataclass(frozen=True)
class Checkpoint:
    """An encoder and its vocabulary. `max_token_count` includes the special tokens."""

    encoder: Any
    vocabulary: Vocabulary
    max_token_count: int


def load_checkpoint(
    weights: str, revision: str | None = None, trust_remote_code: bool = False
) -> Checkpoint:
    """Load the checkpoint in the directory or hub model `weights` onto the CPU.

    Raises:
        InputError: A file is missing or invalid, an encoder tensor is missing, unused or of the
            wrong shape, or the checkpoint contains code and `trust_remote_code` is false.
    """
    directory = resolve_checkpoint_directory(weights, revision)
    config: dict[str, Any] = {}
    try:
        config = json.loads((directory / "config.json").read_bytes())
        with _suppress_transformers_output(), torch.random.fork_rng(devices=[]):
            if config.get("model_type") == "splicebert":
                return _load_splicebert(directory, config, MULTIMOLECULE_VOCABULARY)
            if _is_authors_format(directory, config):
                return _load_splicebert(directory, config, AUTHORS_VOCABULARY)
            return _load_auto_model(directory, trust_remote_code)
    except Exception as error:  # each file format and model class raises different types
        hint = (
            "The checkpoint contains Python code. If you trust it, set `trust_remote_code: true`."
            if "auto_map" in config and not trust_remote_code
            else "Download the checkpoint again, or specify another encoder."
        )
        raise InputError(f"weights: cannot load {weights}: {error}\n{hint}") from error


def _is_authors_format(directory: Path, config: dict[str, Any]) -> bool:
    """Return whether this is SpliceBERT as its authors published it on Zenodo."""
    if (config.get("model_type"), config.get("vocab_size")) != ("bert", len(AUTHORS_TOKENS)):
        return False
    if (directory / "vocab.txt").exists():
        return (directory / "vocab.txt").read_text("utf-8-sig").split() == AUTHORS_TOKENS
    return not (directory / "tokenizer.json").exists()


def _load_splicebert(directory: Path, config: dict[str, Any], vocabulary: Vocabulary) -> Checkpoint:
    """Load either published format as a plain BERT. `from_pretrained` matches no tensor of one."""
    saved_tensors = {
        TENSOR_NAME_PREFIX.sub("", name).replace("layer_norm", "LayerNorm"): tensor
        for file in list_weight_files(directory)
        for name, tensor in transformers.modeling_utils.load_state_dict(
            file, weights_only=True
        ).items()
    }
    tensors = {
        name: tensor for name, tensor in saved_tensors.items() if not NON_ENCODER_TENSOR.match(name)
    }
    embedding_name = "embeddings.word_embeddings.weight"
    _validate_tensor_names(missing={embedding_name} - set(tensors), unused=())
    saved_config = {
        MULTIMOLECULE_TO_BERT_KEYS.get(name, name): value for name, value in config.items()
    }
    settings = {
        name: saved_config.get(name, default) for name, default in SPLICEBERT_DEFAULTS.items()
    }
    bert_config = transformers.BertConfig(vocab_size=len(tensors[embedding_name]), **settings)
    encoder = transformers.BertModel(bert_config, add_pooling_layer=False)
    _validate_tensor_names(*encoder.load_state_dict(tensors, strict=False))
    return Checkpoint(encoder.eval(), vocabulary, bert_config.max_position_embeddings)


def _load_auto_model(directory: Path, trust_remote_code: bool) -> Checkpoint:
    model, loading_info = transformers.AutoModel.from_pretrained(
        directory,
        trust_remote_code=trust_remote_code,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # reported by name below
    )
    # A checkpoint may lack the pooler or include task heads. Neither is used.
    encoder_modules = {model.base_model_prefix, *dict(model.named_children())}
    missing_names = [
        *loading_info["missing_keys"],
        *(name for name, *_ in loading_info["mismatched_keys"]),
    ]
    unexpected_names = [
        name for name in loading_info["unexpected_keys"] if name.split(".")[0] in encoder_modules
    ]
    _validate_tensor_names(
        missing=[name for name in missing_names if "pooler" not in name.split(".")],
        unused=[name for name in unexpected_names if "pooler" not in name.split(".")],
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        directory, trust_remote_code=trust_remote_code
    )
    max_token_count = (
        getattr(model.config, "max_position_embeddings", None) or UNLIMITED_TOKEN_COUNT
    )
    position_embeddings = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding_index := getattr(position_embeddings, "padding_idx", None)) is not None:
        max_token_count -= (
            padding_index + 1
        )  # RoBERTa and ESM number positions from padding_idx + 1
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    return Checkpoint(
        encoder,
        create_tokenizer_vocabulary(tokenizer),
        min(max_token_count, int(tokenizer.model_max_length)),
    )


def _validate_tensor_names(missing: Collection[str], unused: Collection[str]) -> None:
    problems = [
        f"{len(names)} encoder tensor(s) {problem}, such as {min(names)}"
        for names, problem in ((missing, "missing or of the wrong shape"), (unused, "unused"))
        if names
    ]
    if problems:
        raise ValueError("; ".join(problems))


@contextmanager
def _suppress_transformers_output() -> Iterator[None]:
    """Hide the progress bar, and the warning that transformers logs for each discarded head."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": 1}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
