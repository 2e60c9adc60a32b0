"""The package, its tests and its guide stay in step."""

import re

from tests.helpers import ROOT

PACKAGE = ROOT / "dataprep"


def folders(root):
    return {path.parent.relative_to(root) for path in root.rglob("__init__.py")}


def test_the_tests_mirror_the_package():
    assert folders(ROOT / "tests") == folders(PACKAGE)


def test_the_guide_names_only_files_that_exist():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/development.md").read_text("utf-8"))
    assert len(named) > 30
    assert [name for name in named if not any((d / name).exists() for d in (PACKAGE, ROOT))] == []


def test_the_walk_of_one_row_is_short():
    guide = (ROOT / "docs/development.md").read_text("utf-8")
    walk = guide.partition("## One row")[2].partition("\n## ")[0]
    assert 10 < len(set(re.findall(r"`([\w/]+\.py)`", walk))) <= 25
