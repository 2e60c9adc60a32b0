"""What a release offered keeps working. Each fixture is written once, from its release."""

import inspect
import json
from operator import attrgetter

import pytest
import typer

import dataprep
from dataprep.cli.main import app
from tests.helpers import FIXTURES
from tests.options.test_keywords import keywords_of


@pytest.fixture(params=sorted(FIXTURES.glob("interface-*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def json_keys(value, at=""):
    if isinstance(value, dict):
        return {path for key in value for path in json_keys(value[key], f"{at}.{key}".lstrip("."))}
    if isinstance(value, list) and value:
        return {path for item in value for path in json_keys(item, at)}
    return {at}


def test_names_and_arguments(released):
    for name, positional in released["positional"].items():
        function = attrgetter(name)(dataprep)
        parameters = inspect.signature(function).parameters.values()
        now = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
        assert now[: len(positional.split())] == positional.split(), name
        assert set(released["keywords"].get(name, "").split()) <= set(keywords_of(function)), name


def test_flags(released):
    commands = typer.main.get_command(app).commands
    for name, flags in released["flags"].items():
        now = {flag for p in commands[name].params for flag in p.opts + p.secondary_opts}
        assert set(flags.split()) <= now, name


def test_json_keys(released):
    folder = FIXTURES / "format1.prepared"
    now = {"report": dataprep.report(folder).to_dict(), "show": dataprep.show(folder)}
    for name, keys in released["json"].items():
        assert set(keys.split()) <= json_keys(now[name]), name
