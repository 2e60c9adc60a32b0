"""The keywords of the public functions: their types, and what a wrong one does."""

import inspect
import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import datasets
import numpy as np
import pytest
import torch

import dataprep
from dataprep import DataprepError
from dataprep.api.prepared import LoaderKeywords
from dataprep.options import declarations as options
from dataprep.options import keywords
from dataprep.options.option import flag
from tests.helpers import ROOT, dialog, folder_bytes, python, random_pairs, stored
from tools import write_options

ROWS = [dialog("a", "b"), dialog("a", "b"), dialog("c", "d")]


def kinds(annotation):
    is_union = get_origin(annotation) in (Union, UnionType)
    return set(get_args(annotation)) if is_union else {annotation}


def keywords_of(function):
    """Each keyword's annotation, with those behind Unpack."""
    found = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            found |= get_args(parameter.annotation)[0].__annotations__
        elif parameter.kind == parameter.KEYWORD_ONLY:
            found[name] = parameter.annotation
    return found


@pytest.mark.parametrize("path", write_options.FILES, ids=lambda path: path.name)
def test_the_written_files_match_the_declarations(path):
    assert path.read_text("utf-8") == write_options.FILES[path](), "run make options"


def test_each_option_is_a_keyword_of_its_type():
    typed = keywords_of(dataprep.build)
    for name, option in options.DECLARED.items():
        assert kinds(typed[name]) == kinds(option.takes) | {NoneType}, name


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("similarity", 2, "--similarity is 2. Give a share up to 1."),
        ("max_tokens", 0, "--max-tokens is 0. Give a whole number of at least 1."),
        ("encoding", "utf-9", "--encoding 'utf-9' is unknown."),
    ],
)
def test_a_flag_a_keyword_and_a_toml_key_get_one_check(name, value, message, cli):
    Path("mix.toml").write_text(f'input = "data.csv"\n{name} = {json.dumps(value)}')
    assert message in cli("build", "data.csv", flag(name), value).err
    assert f"mix.toml, line 2: {message}" in cli("build", "--config", "mix.toml").err
    with pytest.raises(DataprepError, match=message):
        dataprep.build("data.csv", **{name: value})


def test_loader_and_trainer_kwargs_take_every_batching_option():
    for method in (dataprep.Prepared.loader, dataprep.Prepared.trainer_kwargs):
        taken = keywords_of(method)
        for name, annotation in keywords.BatchKeywords.__annotations__.items():
            assert kinds(annotation) <= kinds(taken[name]), name
    of_torch = LoaderKeywords.__optional_keys__ - keywords.BatchKeywords.__optional_keys__
    assert of_torch <= set(inspect.signature(torch.utils.data.DataLoader).parameters)


@pytest.fixture(scope="module")
def data(build):
    return build(random_pairs(40), max_len=128)


def calls(data):
    """Each public callable that has keywords, with arguments for its other parameters."""
    model = torch.nn.Linear(1, 1)
    return {
        dataprep.build: [ROWS],
        dataprep.audit: [ROWS],
        dataprep.convert: [ROWS],
        dataprep.report: [data.path],
        dataprep.show: [data.path],
        dataprep.fit: [data.path],
        dataprep.preflight: [model, data],
        dataprep.Collator: [None],
        dataprep.TokenBudgetSampler: [[1]],
        data.plan: [],
        data.report: [],
        data.collator: [],
        data.loader: [],
        data.trainer_kwargs: [model, None],
        data.report().to_text: [],
    }


def test_every_keyword_of_the_wrong_type_is_refused_by_name(data):
    for function, arguments in calls(data).items():
        for name, annotation in keywords_of(function).items():
            wrong = [1.5j] if str in kinds(annotation) else [1.5j, "1", "false", [1]]
            for value in () if annotation is Any else wrong:
                with pytest.raises(DataprepError, match=f"^{name} is .*Give "):
                    function(*arguments, **{name: value})
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("keyword", "message"),
    [
        ({"pack": "false"}, "pack is 'false'. Give True or False."),
        ({"dedupe": 2}, "dedupe is 2. Give True or False."),
        ({"max_len": True}, "max_len is True. Give a whole number."),
        ({"max_len": 99.5}, "max_len is 99.5. Give a whole number."),
        ({"val_size": float("nan")}, "--val-size is nan. Give a number of at least 0."),
        ({"system": False}, "system is False. Give text."),
        ({"model": 7}, "model is 7. Give text or a path."),
        ({"engine": "fast"}, 'engine is \'fast\'. Give one of "auto", "reference".'),
        ({"executor": ThreadPoolExecutor}, "executor is <class"),
        ({"role": [1]}, "--role is 1. Write NAME=ROLE"),
    ],
)
def test_the_message_gives_the_value_and_the_remedy(keyword, message):
    with pytest.raises(DataprepError) as raised:
        dataprep.build(ROWS, **keyword)
    assert str(raised.value).startswith(message)


def test_arguments_in_the_wrong_order_are_named(data):
    with pytest.raises(DataprepError, match=r"model is <Prepared.*Give a loaded model"):
        dataprep.preflight(data, torch.nn.Linear(1, 1))


def test_numpy_scalars_and_paths_give_the_same_folder(chatml):
    plain = {"max_len": 64, "val_size": 0.25, "dedupe": True, "pack": True, "max_row_mib": 8.0}
    scalars = {name: np.array(value)[()] for name, value in plain.items()}
    rows = [dialog(*pair) for pair in random_pairs(40)]
    dataprep.build(rows, tokenizer=chatml, out="plain", **plain)
    dataprep.build(rows, tokenizer=Path(chatml), out=Path("other"), html=False, **scalars)
    assert folder_bytes("other") == folder_bytes("plain")


def test_0_and_1_stand_for_false_and_true(build):
    data = build(ROWS, dedupe=1, pack=1, strict=0, progress=0, overwrite=None)
    figures = data.report().to_dict()
    assert (figures["rows"]["dropped"], figures["plan"]["pack"]) == (1, True)
    assert figures["recommendation"]["command"].endswith("--dedupe --pack")
    assert data.plan(pack=0).to_dict()["pack"] is False


def test_false_leaves_an_optional_text_out(build):
    data = build(ROWS, role=False, chat_template=False, scheduler=False, html=False)
    assert stored(data) == stored(build(ROWS))
    assert dataprep.show(data.path, longest=None) == dataprep.show(data.path)


def test_a_split_of_datasets_stands_for_its_name():
    splits = {name: datasets.Dataset.from_dict({"text": [name]}) for name in ("train", "test")}
    dataprep.convert(datasets.DatasetDict(splits), out="out", dataset_split=datasets.Split.TEST)
    assert json.loads(Path("out").read_text())["messages"][0]["content"] == "test"


def test_warnings_point_at_the_callers_line(chatml):
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = dataprep.build([*ROWS, dialog("a", "")], tokenizer=chatml)
        manifest = data.path / "manifest.json"
        manifest.write_text(manifest.read_text().replace('default": false', 'default": true'))
        dataprep.load(data.path).collator()
    ours = [warning for warning in caught if warning.category is dataprep.DataprepWarning]
    assert [warning.filename for warning in ours] == [__file__] * 2


def test_mypy_checks_the_keywords_in_a_users_script():
    Path("script.py").write_text(
        "import dataprep\n"
        'dataprep.build("x.csv", max_lenn=1)\n'
        'data = dataprep.build("x.csv", max_len=1, role={"agent": "assistant"}, overflow="drop")\n'
        'data.loader(pack="false")\n'
        "data.loader(max_tokens=8192, num_workers=2)\n"
        "plan: dataprep.Plan = data.plan(seed=1)\n"
        "report: dataprep.Report = plan\n"
    )
    config = "--config-file", ROOT / "pyproject.toml", "--follow-imports", "silent"
    run = python("-m", "mypy", *config, "script.py", env={"MYPYPATH": str(ROOT)})
    errors = [line for line in run.stdout.splitlines() if ": error: " in line]
    assert [line.split(":")[1] for line in errors] == ["2", "4", "7"], run.stdout
    assert 'Unexpected keyword argument "max_lenn"' in errors[0]


def test_the_result_classes_are_public_and_need_no_torch(data):
    assert isinstance(data.plan(), dataprep.Plan)
    assert isinstance(data.report(), dataprep.Report)
    run = python(
        "-c",
        "import sys; from dataprep import Fit, Plan, Preflight, Report\n"
        "print({'torch', 'transformers'} & set(sys.modules))",
    )
    assert run.stdout == "set()\n"
