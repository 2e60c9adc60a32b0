import pytest
import transformers

from tests import tiny
from tests.helpers import dialog, stored

SYSTEM = {"role": "system", "content": "Be brief."}
ROWS = [
    dialog("Where is it?", "On the way."),
    dialog("Привет", "Да", "the order", "{{ no }}"),
    [SYSTEM, *dialog("Hello", "Hi")],
]
WITH_SWITCHES = "\n{% if think %}<think>{% endif %}{{ notes.names | join }}" + tiny.CHATML
SWITCHES = {"think": True, "notes": {"names": ["it's", '"é"\n{% x %}😀'], "none": None}}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("plain", {}),
        ("bos", {}),
        ("chatml", {"prompt_format": "### 'Q' \\ {{x}}\r\n{prompt}\n\n### A: "}),
        ("inst", {"prompt_format": "Q: {prompt} A:"}),
        ("bos", {"prompt_format": " {prompt}:"}),
        ("bos", {"prompt_format": "<s>[{prompt}]"}),
        ("bos", {"prompt_format": "</s>{prompt}"}),
        ("chatml", {"chat_template": WITH_SWITCHES, "template_arg": SWITCHES}),
        ("t5", {"prompt_format": "translate: {prompt}"}),
        ("mbart", {}),
    ],
)
def test_its_template_gives_the_stored_ids(kind, options, build):
    data = build(ROWS, kind, **options)
    data.tokenizer().save_pretrained("saved")
    for tokenizer in (data.tokenizer(), transformers.AutoTokenizer.from_pretrained("saved")):
        rendered = [tokenizer.apply_chat_template(row)["input_ids"] for row in ROWS]
        assert rendered == [ids for ids, _ in stored(data)]


def test_a_template_argument_can_still_be_given(build):
    tokenizer = build(ROWS, chat_template=WITH_SWITCHES, template_arg=SWITCHES).tokenizer()
    for given in ({}, {"think": False}):
        text = tokenizer.apply_chat_template(ROWS[0], tokenize=False, **given)
        assert ("<think>" in text) == given.get("think", True)
