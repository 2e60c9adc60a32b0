import gc
import io
import itertools
import os
import sys
from contextlib import nullcontext
from functools import cache, partial
from types import SimpleNamespace

import huggingface_hub.constants
import pytest
from hypothesis import HealthCheck, settings

import dataprep
from dataprep.api import fitting
from dataprep.cli.main import main
from dataprep.memory.predictor import Predictor
from dataprep.sources import parts
from dataprep.support.hub import hub_status
from tests import tiny
from tests.helpers import random_pairs, require, write_csv

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# trl would report each trainer that is made to the Hub.
huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True


def pytest_collection_finish():
    """The imports have made a million objects that stay, which each full collection would scan."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _with_an_empty_tokenizer_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", str(tmp_path_factory.mktemp("assets")))
        patch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", os.environ["HF_ASSETS_CACHE"])
        yield


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tokenizers():
    return {
        "chatml": tiny.byte_level(),
        "plain": tiny.byte_level(template=None),
        "inst": tiny.sentencepiece(),
        "bos": tiny.sentencepiece(template=None),
        "xglm": tiny.xglm(),
        "t5": tiny.t5(),
        "mbart": tiny.mbart(),
    }


@pytest.fixture(scope="session")
def chatml(tokenizers, tmp_path_factory):
    """A tokenizer's folder."""
    folder = tmp_path_factory.mktemp("chatml")
    tokenizers["chatml"].save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def build(tokenizers, tmp_path_factory):
    """`dataprep.build` with a tiny tokenizer, from a file or from pairs, dialogs or records."""
    folder, numbers = tmp_path_factory.mktemp("built"), itertools.count()

    def build(rows, kind="chatml", **options):
        if isinstance(rows, list) and isinstance(rows[0], tuple):
            rows = [{"question": question, "answer": answer} for question, answer in rows]
        if kind in tiny.SEQ2SEQ:  # their tiny vocabularies lack many letters
            options = {"max_unknown": 1, **options}
        if kind == "mbart":
            options = {"source_lang": "ru_RU", "target_lang": "en_XX", **options}
        defaults = {"tokenizer": tokenizers[kind], "out": folder / str(next(numbers)), "workers": 1}
        return dataprep.build(rows, **{**defaults, **options})

    return build


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(parts, "CHUNK_BYTES", 2048)


@pytest.fixture(scope="session")
def hub():
    require(hub_status() is not None, "the Hugging Face Hub can't be reached")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["dataprep", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        monkeypatch.setenv("COLUMNS", "80")
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run


class _OnDemand:
    """An executor that runs a task when its result is first asked for."""

    def submit(self, function, *arguments):
        return SimpleNamespace(result=cache(partial(function, *arguments)))


@pytest.fixture
def in_this_process(monkeypatch):
    """Saves each prediction the seconds that a new process takes to import torch."""
    predictors = {}

    def open_predictor(model):
        if repr(model) not in predictors:
            predictors[repr(model)] = Predictor(_OnDemand(), model)
        return nullcontext(predictors[repr(model)])

    monkeypatch.setattr(fitting, "open_predictor", open_predictor)


@pytest.fixture
def table(tmp_path, small_chunks):
    return write_csv(tmp_path / "data.csv", random_pairs(200))
