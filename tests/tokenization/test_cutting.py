"""Long rows with tool calls."""

import json
import re

import pytest

import dataprep
from tests.helpers import dialog, stored, trained_texts
from tests.tokenization.test_templates import FOLDER

TEMPLATE = str(FOLDER / "qwen2_5.jinja")
TOOLS = [{"name": "find", "description": "Finds the parcel.", "parameters": {"type": "object"}}]
pytestmark = pytest.mark.filterwarnings("ignore:.*OF THE ROWS")


def words(count):
    return " ".join(["the"] * count)


def step(result, argument="x"):
    call = {"name": "find", "arguments": {"what": argument}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": result}]


def exchange(*steps, answer="Done."):
    asked, answered = dialog("Where?", answer)
    return [asked, *(message for one in steps for message in one), answered]


@pytest.fixture
def cut(build, tokenizers):
    """The text and the trained runs of each stored row, or the reason why there is none."""

    def cut(messages, max_len, tools=TOOLS, **options):
        rows = [{"messages": messages, "tools": tools}, {"q": "a", "a": "b"}]
        data = build(rows, chat_template=TEMPLATE, max_len=max_len, **options)
        tokenizer, examples = tokenizers["chatml"], stored(data)[:-1]
        assert all(len(ids) <= max_len for ids, _ in examples)
        found = [(tokenizer.decode(row[0]), trained_texts(tokenizer, *row)) for row in examples]
        return found or dataprep.show(data.path, dropped=True)[0]["reason"]

    return cut


def test_results_shrink_before_an_answer_does(cut):
    messages = exchange(step(words(3000)), answer=words(1300))
    [(text, runs)] = cut(messages, 2000)
    assert runs == cut(messages, 9000)[0][1]
    assert re.search(r"Where\?.*<tool_response>\nthe .* the\n</tool_response>", text, re.S)


@pytest.mark.parametrize("ends_in_a_call", [False, True])
@pytest.mark.parametrize("max_len", range(450, 1000, 90))
@pytest.mark.parametrize("overflow", ["trim", "split"])
def test_calls_and_the_schema_stay_whole_and_with_their_results(
    overflow, max_len, ends_in_a_call, cut
):
    one = exchange(step(words(200), words(20)), step(words(90), words(20)), answer=words(60))
    rows = cut([*one, *one[: -1 if ends_in_a_call else None]], max_len, overflow=overflow)
    if isinstance(rows, str):
        assert max_len < 900
        assert "tool calls leave no room" in rows
        return
    for text, _ in rows:
        assert json.dumps(TOOLS[0]) in text
        turns = text.partition("Where?")[2]
        whole_calls = turns.count(f'{{"what": "{words(20)}"}}}}\n</tool_call><|im_end|>')
        assert whole_calls == turns.count("<tool_call>") == turns.count("</tool_response>") > 0


def test_results_are_at_their_shortest_where_the_answer_is_cut(cut):
    [(text, _)] = cut(exchange(step(words(3000)), answer=words(3000)), 2000)
    assert re.search("<tool_response>\n(.*)\n</tool_response>", text)[1].count("the") <= 16


def test_a_written_call_stays_with_a_result_that_the_user_brings(cut):
    call, result = (
        '<tool_call>{"name": "find"}</tool_call>',
        f"<tool_response>{words(900)}</tool_response>",
    )
    [(text, runs)] = cut(dialog("Where?", call, result, "Done."), 300, tools=None)
    assert ("Where?" in text, runs) == (True, [call + "<|im_end|>", "Done.<|im_end|>"])


def test_a_mere_mention_of_tools_is_cut_as_any_text(cut):
    messages = dialog(
        "Why?", f"Use <tool_call>. {words(900)}", system=f'"parameters": 3 {words(900)}'
    )
    assert cut(messages, 300, tools=None)[0][1][0].startswith("Use <tool_call>. the")


@pytest.mark.parametrize(("weight", "train_on"), [(0, "answers"), (1, "last")])
def test_an_untrained_answer_is_cut_to_spare_the_trained_one(weight, train_on, cut):
    asked, answered = dialog("Where?", "Done.")
    messages = [asked, {"role": "assistant", "content": words(900), "weight": weight}, answered]
    assert cut(messages, 300, tools=None, train_on=train_on)[0][1] == ["Done.<|im_end|>"]


def test_a_call_that_cannot_fit_drops_its_row(cut):
    assert "no room" in cut(exchange(step("ok", words(900))), 900)
    assert "no room" in cut(exchange(step("ok", words(900)))[:2], 900)


def test_calls_and_a_schema_that_are_written_in_the_text_stay_whole_too(cut):
    schema = json.dumps([{**TOOLS[0], "description": words(200)}])
    call = f'<tool_call>{{"name": "find", "arguments": {{"what": "{words(50)}"}}}}</tool_call>'
    messages = dialog(words(500), call, system=schema)
    [(text, runs)] = cut(messages, 420, tools=None)
    assert (schema in text, runs) == (True, [call + "<|im_end|>"])
    assert "no room" in cut(messages, 330, tools=None)
