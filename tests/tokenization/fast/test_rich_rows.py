"""Both lanes of the fast path give what the reference does, on rows of every structure."""

import json
import os
import random

import numpy as np
import pytest

import dataprep
from dataprep import DataprepError
from dataprep.core.conversation import BareCalls, Conversation, SpelledArguments
from dataprep.tokenization import slow_lane
from dataprep.tokenization.causal import CausalEncoder
from dataprep.tokenization.fast import bulk
from dataprep.tokenization.templates import UnusableRow
from tests import tiny
from tests.helpers import WORDS, dialog, rows_of, stored
from tests.tokenization.test_templates import FOLDER, TEMPLATES, with_template

# For a longer search: RICH_ROWS=500 pytest tests/tokenization/fast/test_rich_rows.py
ROWS = int(os.environ.get("RICH_ROWS", 16))
ODD_WORDS = ["\n", "\n\n", "\\", '"a"', "{", "[1]", "<b>", "&", "'", "\t", "</think>", "<eos>", "0"]


class RowWriter:
    """Random rows. Their texts and names are now and then the template's own strings."""

    def __init__(self, seed, own_strings):
        self.random, self.own = random.Random(seed), own_strings

    def often(self, chance):
        return self.random.random() < chance

    def text(self):
        pools = self.random.choices(
            [WORDS, ODD_WORDS, self.own], [30, 2, 1], k=self.random.randint(1, 5)
        )
        return " ".join(map(self.random.choice, pools)).strip() or "a"

    def name(self):
        known = [word for word in self.own if word.isidentifier()]
        usual = ["track", "get_order", "Zed", "a", "shop.find", "ищи", "query", "code"]
        return self.random.choice(known if self.often(0.1) else usual)

    def value(self, depth=0):
        choice = self.random.randrange(5 if depth else 7)
        if choice == 5:
            return [self.value(1) for _ in range(self.random.randrange(3))]
        if choice == 6:
            return {self.name(): self.value(1)}
        others = [0, 7, -12, 1.5, 2e-9, 0.0, True, False, None, "", " a\n"]
        return self.text() if choice < 3 else self.random.choice(others)

    def call(self):
        arguments = {self.name(): self.value() for _ in range(self.random.randrange(4))}
        if arguments and self.often(0.3):
            arguments = SpelledArguments(arguments)
            arguments.spelling = json.dumps(arguments, separators=(",", ":"))
        size = self.random.choice([9, 9, 9, 1, 24, 0])
        named = {"id": "".join(self.random.choices("abcXY19", k=size))} if size else {}
        return named | {
            "type": "function",
            "function": {"name": self.name(), "arguments": arguments},
        }

    def answer(self, text):
        message = {"role": "assistant", "content": text}
        if self.often(0.25):
            message["reasoning_content"] = self.text()
        elif text and self.often(0.3):
            form = self.random.choice(
                ["<think>\n{}\n</think>\n\n", "<think>{}</think>", "{}</think> "]
            )
            message["content"] = form.format(self.text() * self.often(0.9)) + text
        return message

    def step(self):
        calls = [self.call() for _ in range(self.random.choice([1, 1, 1, 2]))]
        turn = self.answer(self.text() * self.often(0.3))
        yield turn | {
            "tool_calls": calls if turn["content"] or self.often(0.5) else BareCalls(calls)
        }
        for call in calls:
            result = json.dumps({"r": self.value()}) if self.often(0.5) else self.text()
            named = {"name": call["function"]["name"]} if self.often(0.7) else {}
            named |= {"tool_call_id": call["id"]} if "id" in call else {}
            yield {"role": "tool", "content": result * self.often(0.95), **named}

    def tool(self):
        properties = {self.name(): {"type": "string", "description": self.text()}}
        parameters = {"type": "object", "properties": properties, "required": [*properties]}
        function = {"name": self.name(), "description": self.text(), "parameters": parameters}
        return {"type": "function", "function": function}

    def row(self):
        messages = [{"role": "system", "content": self.text()}] * self.often(0.3)
        uses_tools = self.often(0.6)
        for _ in range(self.random.choice([1, 1, 1, 2, 3])):
            messages.append({"role": "user", "content": self.text()})
            while uses_tools and self.often(0.55):
                messages += self.step()
            messages.append(self.answer(self.text()) | ({"weight": 0} if self.often(0.1) else {}))
        if len(messages) > 3 and self.often(0.1):
            messages.pop()
        tools = [self.tool() for _ in range(self.random.randrange(3) * uses_tools)]
        args = {"enable_thinking": self.often(0.5)} if self.often(0.15) else None
        return Conversation(messages, tools or None, args)


def as_found(tokens):
    return str(tokens) if isinstance(tokens, UnusableRow) else (tokens.ids.tolist(), *tokens[1:])


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_both_lanes_agree_with_the_reference(path, tmp_path, monkeypatch):
    try:
        encoder = CausalEncoder(with_template(path, tmp_path)[1])
    except DataprepError as error:  # it takes only lists of parts, which test_template checks
        assert "Can't mask" in str(error)
        return
    own = sorted(word for word in encoder.reference.template.code.constants() if len(word) < 30)
    writer = RowWriter(path.stem, own)
    conversations = [writer.row() for _ in range(ROWS)]
    rows, expected = rows_of(*conversations), list(encoder.reference.encode(conversations))
    for uses_layouts in (True, False):
        monkeypatch.setattr(bulk, "is_worth_a_layout", lambda *_, answer=uses_layouts: answer)
        encoded, _, unusable, _ = encoder._bulk.encode(rows.turns, rows.extras, rows.is_live)
        found = unusable | {row: encoded.tokens(row) for row in np.flatnonzero(encoded.trusted)}
        assert len(found) > ROWS / 3
        for row, tokens in found.items():
            assert as_found(tokens) == as_found(expected[row]), (uses_layouts, conversations[row])
        for train_on in ("answers", "last", "all"):
            labels = encoded.labels(train_on)
            for row in np.flatnonzero(encoded.teaches("answers")):
                assert labels.row(row).tolist() == expected[row].labels(train_on).tolist()


def agent_row(number, tools=True):
    function = {"name": f"tool_{number}", "arguments": {"query": f'the "order" {number}\n'}}
    call = {"id": f"id{number:07}", "type": "function", "function": function}
    described = {"name": f"tool_{number}", "description": "Finds it", "parameters": {}}
    return {
        "messages": [
            {"role": "user", "content": f"Where is {number}?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": f'{{"at": {number}}}', "tool_call_id": call["id"]},
            {"role": "assistant", "content": f"At {number}."},
        ],
        "tools": [described] * tools,
    }


@pytest.mark.parametrize(
    "name", ["qwen3", "llama3_1", "gptoss", "mistral_medium_3_5", "qwen3_coder", "gemma4"]
)
def test_reasoning_calls_and_ever_new_tools_take_no_slow_lane(name, build):
    thinking = [
        {"messages": dialog(f"Q{n}", f"<think>\nWhy {n}\n</think>\n\nA")} for n in range(20)
    ]
    rows = [*(agent_row(n, tools=n % 2) for n in range(60)), *thinking]
    data = build(rows, chat_template=str(FOLDER / f"{name}.jinja"))
    assert data.report().to_dict()["slow_lane"] == {"rows": 0, "share": 0, "reasons": {}}
    assert len(stored(data)) == 80


@pytest.mark.parametrize("kind", ["chatml", "inst"])
def test_a_row_that_needs_jinja_gets_the_engine_and_is_counted(kind, build, monkeypatch):
    template = {"chatml": tiny.CHATML, "inst": tiny.INST}[kind]
    template = "{{ messages | map(attribute='role') | join | replace('user', 'é') }}" + template
    rows = [dialog(*[f"a {count}", "b"] * count) for count in range(17, 57)] + [
        dialog("<s> <|im_end|>", "b")
    ]
    expected = stored(build(rows, kind, chat_template=template, engine="reference", max_len=9999))
    rendered, real = [], bulk.ReferenceEncoder.__init__

    def watched(self, *arguments):
        real(self, *arguments)
        render = self.template.render
        self.template.render = lambda c, **more: (
            rendered.append(len(c.messages)) or render(c, **more)
        )

    monkeypatch.setattr(bulk.ReferenceEncoder, "__init__", watched)
    monkeypatch.setattr(CausalEncoder, "_sample", lambda *_: [])
    data = build(rows, kind, chat_template=template, max_len=9999)
    assert stored(data) == expected
    # Each is rendered as it is and with marks in, and not again by the reference.
    assert [count for count in rendered if count > 32] == sorted([*range(34, 114, 2)] * 2)
    report = dataprep.report(data.path)
    reasons = {slow_lane.RARE: 40, slow_lane.CHANGED_TEXT: 1}
    assert report.to_dict()["slow_lane"] == {"rows": 41, "share": 1, "reasons": reasons}
    assert f"100.0% of rows: 40 × {slow_lane.RARE}" in report.to_text()


# Each is something that a template does with a message `m` or a call `f`, and a change to a row
# that sets it off.
BRANCHES = {
    "{{ m.content[:8000] if m.role == 'tool' }}": {"result": "word " * 1800 + "end"},
    "{{ '!' if m.role == 'tool' and m.content | length < 4 }}": {"result": "Ok"},
    "{{ '!' if m.role == 'tool' and m.content[0] in '(|' }}": {"result": "(1)"},
    "{{ '!' if m.role == 'tool' and m.content.isdigit() }}": {"result": "42"},
    "{{ '!' if m.role == 'tool' and m.content | lower == 'error' }}": {"result": "ERROR"},
    "{{ '!' if 'be brief:' in m.content | lower }}": {"question": "So, Be BRIEF: why?"},
    "{{ '!' if m.role == 'tool' and m.content == messages[0].content }}": {"result": "Where is 2?"},
    "{{ m.content | tojson(true) if m.role == 'tool' }}": {
        "question": "e\u0301",
        "result": "e\u0301",
    },
    "{{ '!' if f and f.name in builtin }}": {"name": "brave_search"},
    "{{ '!' if f and 'search' in f.name }}": {"name": "web_search"},
    "{{ '!' if f and f.name in tools | map(attribute='function.name') | list }}": {
        "name": "listed"
    },
    "{{ '!' if f and 'RUN' in f.arguments.values() }}": {"arguments": {"query": "RUN"}},
}


@pytest.mark.parametrize("branch", BRANCHES)
def test_a_template_that_treats_one_row_otherwise_is_noticed(branch, build, monkeypatch):
    def row(number, question="", name="lookup", arguments=None, result="At the depot"):
        call = {"name": name, "arguments": arguments or {"query": "the order"}}
        turn = {"role": "assistant", "content": "", "tool_calls": [call]}
        asked, answered = dialog(question or f"Where is {number}?", "There.")
        steps = [asked, turn, {"role": "tool", "content": result}, answered]
        return {"messages": steps, "tools": [{"name": "listed"}]}

    template = (
        "{% for m in messages %}{% set f = m.tool_calls[0].function if m.tool_calls %}"
        f"<|im_start|>{{{{ m.role }}}}\n{branch}"
        "{{ m.content if m.role != 'tool' }}{{ f.name + f.arguments | tojson if f }}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    rows = [row(number, **(BRANCHES[branch] if number == 2 else {})) for number in range(20)]
    options = {"chat_template": template, "template_arg": {"builtin": ["brave_search"]}}
    expected = stored(build(rows, engine="reference", max_len=20_000, **options))
    monkeypatch.setattr(CausalEncoder, "_sample", lambda *_: [])
    assert stored(build(rows, max_len=20_000, **options)) == expected
