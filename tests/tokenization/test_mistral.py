"""A Mistral folder gives the same rows whether or not mistral-common is installed."""

import shutil
from copy import deepcopy

import pytest
from transformers import AutoTokenizer

import dataprep
from dataprep import DataprepError
from tests.helpers import stored

ROWS = [{"q": "hi", "a": "ho"}]


class MistralCommonBackend:
    """Stands for what transformers picks where mistral-common is installed."""


def test_the_tokenizers_version_is_loaded(chatml, tokenizers, monkeypatch):
    expected = stored(dataprep.build(ROWS, tokenizer=tokenizers["chatml"], out="expected"))
    shutil.copytree(chatml, "mistral")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", "assets")
    monkeypatch.setattr(AutoTokenizer, "from_pretrained", lambda *_, **__: MistralCommonBackend())
    assert stored(dataprep.build(ROWS, tokenizer="mistral", out="out")) == expected


def test_a_bare_tekken_vocabulary_is_refused(tokenizers):
    converted = deepcopy(tokenizers["plain"])
    converted.vocab_file, converted.eos_token = "mistral/tekken.json", None
    with pytest.raises(DataprepError, match=r"only Mistral's tekken\.json"):
        dataprep.build(ROWS, tokenizer=converted, out="out")
