"""The types of OpenAI, Anthropic, Gemini and Bedrock that are not plain text and functions."""

import json
from pathlib import Path

import pytest

from dataprep.options.declarations import ReadOptions
from dataprep.sources.mapping.messages import MessageReader
from tests.helpers import dialog, read, write_jsonl

ASKED, ANSWERED = dialog("Tide?", "At six.")
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}
TIDE = {"name": "tide", "parameters": SCHEMA}
CACHE_POINT = {"cachePoint": {"type": "default"}}
BYTES = "iVBORw0KGgoAAAANSUhEUg=="
DATA_URL = f"data:image/png;base64,{BYTES}"


def row_of(*messages, **columns):
    """The row or the reason for rejecting it, on which the quick and the plain reader agree."""
    path = write_jsonl(Path("data"), [{"messages": list(messages), **columns}] * 2)
    rows, rejected = read(path)
    assert (rows, rejected) == read(path, keep_whitespace=True)
    return rows[0] if rows else rejected[0][1]


def functions_of(*tools):
    row = row_of(ASKED, ANSWERED, tools=list(tools))
    return row if isinstance(row, str) else [tool["function"] for tool in row.get("tools", ())]


def said(role, *parts):
    return {"role": role, "content": list(parts)}


def texts(*given, kind="text"):
    return [{"type": kind, "text": text} for text in given]


@pytest.mark.parametrize(
    "offer",
    [
        CACHE_POINT,
        {"type": "web_search"},
        {"type": "web_search_preview_2025_03_11"},
        {"type": "code_interpreter", "container": {"type": "auto"}},
        {"type": "mcp", "server_label": "shop", "authorization": "secret"},
        {"type": "web_search_20250305", "name": "web_search", "max_uses": 5},
        {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"},
        {"googleSearch": {}},
        {"code_execution": {}, "url_context": {}, "function_declarations": None},
        {"systemTool": {"name": "nova_grounding"}},
        {"functionDeclarations": []},
    ],
)
def test_a_built_in_tool_that_is_only_offered_is_left_out(offer):
    assert functions_of(offer, TIDE) == [TIDE]
    assert functions_of(offer) == []


@pytest.mark.parametrize(
    ("tool", "reason"),
    [
        ({"type": "bash_20250124", "name": "bash"}, 'built-in tool ("bash_20250124")'),
        ({"computerUse": {}}, 'built-in tool ("computerUse")'),
        ({"type": "teleport"}, 'a tool has no name, only "type"'),
        ({"type": "function", "function": {"parameters": SCHEMA}}, "a tool has no name"),
    ],
)
def test_a_tool_with_no_definition_rejects_its_row(tool, reason):
    assert reason in functions_of(tool, TIDE)


@pytest.mark.parametrize(
    "use",
    [
        {"type": "web_search_call", "id": "w", "action": {"type": "search"}},
        {"type": "mcp_call", "name": "find", "arguments": "{}", "server_label": "shop"},
        said("assistant", {"type": "server_tool_use", "name": "web_search", "input": {}}),
        said("assistant", {"toolUse": {"name": "g", "input": {}, "type": "server_tool_use"}}),
        {"role": "model", "parts": [{"text": None, "executable_code": {"code": "1"}}]},
        {"role": "model", "parts": [{"tool_call": {"tool_type": "URL_CONTEXT"}}]},
    ],
)
def test_the_use_of_a_built_in_tool_rejects_its_row(use):
    assert "a vendor's built-in tool" in row_of(ASKED, use, ANSWERED)


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", **TIDE, "strict": None, "defer_loading": False},
        {"type": "custom", "name": "tide", "input_schema": SCHEMA, "cache_control": {"type": "e"}},
        {"functionDeclarations": [{"name": "tide", "parametersJsonSchema": SCHEMA}]},
        {"function_declarations": [{**TIDE, "behavior": "BLOCKING"}], "google_search": {}},
        {
            "name": "tide",
            "parameters": {"type": "OBJECT", "properties": {"port": {"type": "STRING"}}},
        },
    ],
)
def test_each_form_of_a_definition(tool):
    assert functions_of(tool) == [TIDE]


def test_a_whole_definition_stays_whatever_its_type():
    assert functions_of({"type": "shell", **TIDE}) == [{"type": "shell", **TIDE}]


def test_geminis_schema_becomes_json_schema():
    given = {
        "type": {"type": "STRING", "enum": ["STRING"], "title": None},
        "max_items": {"type": "ARRAY", "max_items": "3", "items": {"ref": "#/defs/Port"}},
        "at": {"any_of": [{"type": "NUMBER"}, {"type": "NULL"}]},
    }
    expected = {
        "type": {"type": "string", "enum": ["STRING"]},
        "max_items": {"type": "array", "maxItems": 3, "items": {"$ref": "#/$defs/Port"}},
        "at": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    }
    schema = {"type": "OBJECT", "properties": given, "defs": {"Port": {"type": "STRING"}}}
    [function] = functions_of({"functionDeclarations": [{"name": "tide", "parameters": schema}]})
    assert function["parameters"] == {
        "type": "object",
        "properties": expected,
        "$defs": {"Port": {"type": "string"}},
    }


def test_a_namespace_names_its_functions_and_their_calls():
    space = {"type": "namespace", "name": "sea", "tools": [{"type": "function", **TIDE}]}
    call = {"type": "function_call", "namespace": "sea", "name": "tide", "arguments": "{}"}
    row = row_of(ASKED, call, tools=[space])
    assert row["tools"][0]["function"] == {**TIDE, "name": "sea.tide"}
    assert row["messages"][1]["tool_calls"][0]["function"]["name"] == "sea.tide"


@pytest.mark.parametrize("text", ["print(1)", '{"a": 1}'])
def test_a_custom_tool_is_a_function_of_one_string(text):
    custom = {"name": "run", "input": text}
    chat = row_of(
        ASKED,
        {"role": "assistant", "tool_calls": [{"id": "c", "type": "custom", "custom": custom}]},
        {"role": "tool", "tool_call_id": "c", "content": "1"},
        tools=[{"type": "custom", "custom": {"name": "run", "format": {"type": "text"}}}],
    )
    responses = row_of(
        ASKED,
        {"type": "custom_tool_call", "call_id": "c", "id": "item", **custom},
        {
            "type": "custom_tool_call_output",
            "call_id": "c",
            "output": texts("1", kind="input_text"),
        },
        tools=[{"type": "custom", "name": "run"}],
    )
    assert chat == responses
    assert chat["messages"][1]["tool_calls"] == [
        {"id": "c", "type": "function", "function": {"name": "run", "arguments": {"input": text}}}
    ]
    assert chat["tools"][0]["function"]["parameters"]["properties"] == {"input": {"type": "string"}}


IMAGES = [
    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": BYTES}},
    {"type": "image", "data": BYTES, "mimeType": "image/png"},
    {"type": "image_url", "image_url": {"url": DATA_URL}},
    {"type": "input_image", "image_url": DATA_URL},
    {"type": "resource", "resource": {"mimeType": "application/pdf", "blob": BYTES}},
    {"image": {"format": "png", "source": {"bytes": BYTES}}},
    {"inlineData": {"mimeType": "image/png", "data": BYTES}},
]
LINKED = [
    {"type": "input_file", "file_id": "f"},
    {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
    {"video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://b/a"}}}},
]
RESULTS = [
    DATA_URL,
    f"data:image/png;base64,{'A' * 999}...",
    *([*texts("See:"), part] for part in IMAGES + LINKED),
    *({"content": [part]} for part in IMAGES),
    *(json.dumps([part]) for part in IMAGES),
]


@pytest.mark.parametrize("result", RESULTS)
def test_a_result_that_is_not_text_rejects_its_row(result):
    assert "is not text" in row_of(ASKED, {"role": "tool", "content": result}, ANSWERED)


@pytest.mark.parametrize(
    "holder",
    [
        {"type": "function_call_output", "output": IMAGES[3:4]},
        said("user", {"type": "tool_result", "content": IMAGES[:1]}),
        said("user", {"toolResult": {"content": [{"json": {"at": 6}}, IMAGES[5]]}}),
        {"parts": [{"functionResponse": {"response": {"at": 6}, "parts": IMAGES[6:]}}]},
    ],
)
def test_each_vendors_result_is_checked_for_images(holder):
    assert "is not text" in row_of(ASKED, holder, ANSWERED)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (texts("1", "2"), "1\n2"),
        ('{"qr": "data:image/png;base64,iVBO..."}', '{"qr": "data:image/png;base64,iVBO..."}'),
        ([{"text": "Found:"}, {"json": {"at": 6}}], 'Found:\n{"at": 6}'),
        ([{"type": "image", "url": "a.png"}], '[{"type": "image", "url": "a.png"}]'),
        ('{"mimeType": "image/png", "bytes": 7}', '{"mimeType": "image/png", "bytes": 7}'),
    ],
)
def test_results_that_are_text(result, expected):
    row = row_of(ASKED, {"role": "tool", "content": result}, ANSWERED)
    assert row["messages"][1]["content"] == expected


@pytest.mark.parametrize(
    "blocks",
    [
        texts("Be brief.", "Be kind."),
        texts("Be brief.\n\n", "Be kind."),
        [{"text": "Be brief."}, CACHE_POINT, {"guardContent": {"text": {"text": "Be kind."}}}],
    ],
)
def test_each_block_of_a_system_prompt_is_a_paragraph(blocks):
    expected = "Be brief.\n\nBe kind."
    assert row_of(said("system", *blocks), ASKED, ANSWERED)["messages"][0]["content"] == expected
    assert MessageReader(ReadOptions()).system_text(blocks) == expected


@pytest.mark.parametrize(
    "items",
    [
        [{"type": "reasoning", "summary": texts("Look.", "Tell.", kind="summary_text")}, ANSWERED],
        [said("ai", {"type": "reasoning", "summary": texts("Look.", "Tell.")}, *texts("At six."))],
        [said("model", *({"text": t, "thought": True} for t in ("Look.", "Tell.")), "At six.")],
    ],
)
def test_each_summary_of_reasoning_is_a_paragraph(items):
    assert row_of(ASKED, *items)["messages"][1] == ANSWERED | {
        "reasoning_content": "Look.\n\nTell."
    }


@pytest.mark.parametrize(
    "items",
    [
        [{"type": "reasoning", "summary": [], "encrypted_content": "x"}, ANSWERED],
        [{"role": "assistant", "content": None, "refusal": "At six."}],
        [{**ANSWERED, "refusal": None, "annotations": []}],
        [said("assistant", {"type": "refusal", "refusal": "At six."})],
        [said("assistant", {"text": "At six."}, CACHE_POINT)],
        [said("assistant", {"text": "At "}, {"citationsContent": {"content": [{"text": "six."}]}})],
        [said("assistant", {"reasoningContent": {"redactedContent": "x"}}, {"text": "At six."})],
        [{"role": "model", "parts": [{"text": "At six."}, {"thoughtSignature": "x"}]}],
    ],
)
def test_valid_answers_of_unusual_forms(items):
    assert row_of(ASKED, *items) == {"messages": [ASKED, ANSWERED]}
