"""A row ends with a token that the model can stop at."""

import json
import warnings
from pathlib import Path

import pytest

from dataprep import DataprepError, DataprepWarning
from tests import tiny
from tests.helpers import dialog, stored, trained_texts
from tests.tokenization.test_templates import ASKED, FOLDER, calling, with_template


@pytest.mark.parametrize("name", ["glm4moe", "glm5"])
def test_a_last_answer_ends_with_the_tag_that_opens_the_next_turn(name, build, tmp_path):
    tokenizer, _ = with_template(FOLDER / f"{name}.jinja", tmp_path)
    tokenizer.chat_template = (FOLDER / f"{name}.jinja").read_text("utf-8")
    rows = [dialog("Q?", "One.", "R?", "Two."), [ASKED, calling("Hull")[0]]]
    with pytest.warns(DataprepWarning, match=r"each row ends with <\|user\|>"):
        data = build(rows, tokenizer=tokenizer)
    (ids, labels), called = stored(data)
    plain = tokenizer.apply_chat_template(rows[0], tokenize=False)
    assert tokenizer.decode(ids) == plain + "<|user|>"
    assert trained_texts(tokenizer, ids, labels) == ["One.<|user|>", "Two.<|user|>"]
    assert trained_texts(tokenizer, *called)[0].endswith("</tool_call><|observation|>")


def test_a_template_with_no_tags_gets_eos(build, tokenizers):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}\n"
    [(ids, labels)] = stored(build([("Q?", "One.")], chat_template=template))
    assert tokenizers["chatml"].decode(ids) == "user: Q?\nassistant: One.\n<|im_end|>"
    assert labels[-1] == ids[-1]


def test_a_build_reports_an_end_token_that_the_model_does_not_stop_at(build):
    tokenizer = tiny.byte_level()
    tokenizer.eos_token = "<|endoftext|>"
    tokenizer.save_pretrained("base")
    tiny.config("qwen2", eos_token_id=0).save_pretrained("base")
    with pytest.warns(DataprepWarning, match=r"end with <\|im_end\|>, which base doesn't stop at"):
        build([("a", "b")], tokenizer=None, model="base")
    Path("base/generation_config.json").write_text(json.dumps({"eos_token_id": [0, 2]}))
    with warnings.catch_warnings(action="error", category=DataprepWarning):
        build([("a", "b")], tokenizer=None, model="base")


def test_a_misspelled_switch_of_the_template_is_refused(build):
    template = tiny.CHATML + "{% if enable_thinking %}!{% endif %}"
    with pytest.raises(DataprepError, match="Did you mean enable_thinking"):
        build([("a", "b")], chat_template=template, template_arg="enable_think=false")
