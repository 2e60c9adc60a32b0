"""Tool definitions, from each provider's form into that of transformers.

A vendor's built-in tool, such as its web search, has no schema in the data. Such a tool is left out
of the row's tools if it is only offered. A row that uses one is rejected.
"""

import re
from typing import Any

from dataprep.core.reasons import BadRow
from dataprep.sources.mapping.cells import WITHOUT_TOOLS, as_json, as_list, first_of, parse_nested
from dataprep.support.aliases import Json
from dataprep.support.wording import quoted

# The `type` of OpenAI's and Anthropic's tools whose calls are items or blocks of their own kind.
# A date may follow, as in "web_search_20250305".
_OFFERED_TYPE = re.compile(
    r"(?:web_search|web_search_preview|web_fetch|file_search|code_interpreter|code_execution|mcp"
    r"|mcp_toolset|image_generation|computer_use_preview|local_shell|shell|apply_patch|clock"
    r"|video_read|programmatic_tool_calling|advisor|tool_search|tool_search_tool_bm25"
    r"|tool_search_tool_regex)(?:_[\d_]{8,10})?|computer"
)
# The keys under which Gemini and Bedrock hold such tools.
_OFFERED_KEY = re.compile(
    r"google_?search(?:_?retrieval)?|google_?maps|(?:enterprise_?web|parallel_?ai|exa_?ai)_?search"
    r"|file_?search|retrieval|url_?context|code_?execution|mcp_?servers|systemTool",
    re.I,
)
# Anthropic's bash_20250124 and the like, and Gemini's computer use. Their calls look like any
# function's, so without the definition a model would learn to call a tool that it wasn't given.
_CALLED_AS_A_FUNCTION = re.compile(r"\w+_\d{8}|computer_use|computerUse")
# The types of Responses items and Anthropic's blocks, and the keys of Gemini's parts.
_USE = re.compile(
    r"\w+_call(?:_output)?|\w+_tool_(?:use|result)|mcp_approval_\w+|program(?:_output)?"
    r"|tool_search_output|executable_?code|code_?execution_?result|toolCall|toolResponse",
    re.I,
)
_SCHEMA_KEYS = {"parameters", "input_schema", "inputSchema"}

_TYPES = ("STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL")
_LIMITS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
# The Python package spells its keys in snake case.
_KEYWORDS = {
    "additional_properties": "additionalProperties",
    "any_of": "anyOf",
    "defs": "$defs",
    "max_items": "maxItems",
    "max_length": "maxLength",
    "max_properties": "maxProperties",
    "min_items": "minItems",
    "min_length": "minLength",
    "min_properties": "minProperties",
    "property_ordering": "propertyOrdering",
    "ref": "$ref",
}

# The one argument of a function that stands for OpenAI's custom tool, which takes free text.
CUSTOM_ARGUMENT = "input"
_DECLARATIONS = ("functionDeclarations", "function_declarations")
# Gemini's toolConfig only says when to call the tools. Bedrock's holds them.
_GEMINI_CONFIG = {
    *("functionCallingConfig", "retrievalConfig", "includeServerSideToolInvocations"),
    *("function_calling_config", "retrieval_config", "include_server_side_tool_invocations"),
}
_SCHEMA_NAMES = {
    **dict.fromkeys(("input_schema", "inputSchema"), "parameters"),
    **dict.fromkeys(("parametersJsonSchema", "parameters_json_schema"), "parameters"),
    **dict.fromkeys(("responseJsonSchema", "response_json_schema"), "response"),
}
# Settings of a vendor's API, which a template would print as if they described the function.
_SETTINGS = ("cache_control", "defer_loading", "allowed_callers", "eager_input_streaming")


def is_built_in_offer(tool: Json) -> bool:
    """Whether an item of a list of tools only offers built-in tools. Raises where the row can't
    do without the tool's definition."""
    keys = [key for key, value in tool.items() if value is not None]
    if "name" in keys and not _SCHEMA_KEYS.isdisjoint(keys):
        return False  # a whole definition, whatever its type
    names = [str(tool["type"])] if "type" in keys else keys
    if "type" in keys and _OFFERED_TYPE.fullmatch(names[0]):
        return True
    if "type" in keys or "name" not in keys:
        undefined = [name for name in names if _CALLED_AS_A_FUNCTION.fullmatch(name)]
        if undefined:
            raise built_in_refusal(undefined[0])
    return bool(keys) and all(map(_OFFERED_KEY.fullmatch, keys))


def is_built_in_use(kind: str) -> bool:
    """For a kind of item or part that no reader knows."""
    return bool(_USE.fullmatch(kind))


def built_in_refusal(kind: str) -> BadRow:
    return BadRow(
        "built-in-tool",
        f"a vendor's built-in tool ({quoted([kind])}) has no definition in the data",
        "Write it as a function with a schema and calls, or leave these rows.",
    )


def is_geminis(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") in _TYPES


def json_schema(schema: Any) -> Any:
    """Only keywords change: a property called "type", or "STRING" in an enum, stays as it is."""
    if not isinstance(schema, dict):
        return schema
    converted: Json = {}
    for key, value in schema.items():
        if value is not None and (key, value) != ("type", "TYPE_UNSPECIFIED"):
            keyword = str(_KEYWORDS.get(key, key))
            converted[keyword] = _converted(keyword, value)
    return converted


def _converted(keyword: str, value: Any) -> Any:
    if keyword == "type" and value in _TYPES:
        return value.lower()
    if keyword in ("items", "additionalProperties"):
        return json_schema(value)
    if keyword == "anyOf" and isinstance(value, list):
        return [json_schema(choice) for choice in value]
    if keyword in ("properties", "$defs") and isinstance(value, dict):
        return {name: json_schema(inner) for name, inner in value.items()}
    if keyword == "$ref" and isinstance(value, str):
        return value.replace("#/defs/", "#/$defs/")
    # The REST API writes 64-bit integers as strings.
    if keyword in _LIMITS and isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    return value


def tool_definitions(value: Any) -> list[Json] | None:
    given = as_json(parse_nested(value, "tools")) or []
    if isinstance(given, dict):
        given = [] if given.keys() & _GEMINI_CONFIG else given.get("tools", given)
    tools = [parse_nested(tool, "tools") for tool in as_list(given)]
    return [one for tool in _objects(tools) for one in _definitions(tool)] or None


def _objects(value: Any) -> list[Json]:
    tools = as_list(value)
    if not all(isinstance(tool, dict) for tool in tools):
        raise BadRow("bad-tools", "tools are not a list of objects", *WITHOUT_TOOLS)
    return tools


def _definitions(tool: Json) -> list[Json]:
    """The functions that one item of a list of tools defines."""
    if isinstance(tool.get("function"), dict):
        return [_standard(tool)]
    if tool.get("cachePoint") is not None or is_built_in_offer(tool):
        return []
    if (declared := first_of(tool, *_DECLARATIONS)) is not None:
        functions = [_declared(one) for one in _objects(declared)]
    elif tool.get("toolSpec") is not None:
        functions = [_function(one) for one in _objects(tool["toolSpec"])]
    elif tool.get("type") == "namespace":
        functions = [_in_namespace(_function(one), tool) for one in _objects(tool.get("tools"))]
    else:
        functions = [_function(tool)]
    return [_standard({"type": "function", "function": function}) for function in functions]


def _standard(tool: Json) -> Json:
    """A definition that is in transformers' form, though perhaps with Gemini's schema."""
    function = tool["function"]
    if not function.get("name"):
        raise BadRow(
            "bad-tools",
            f"tools: a tool has no name, only {quoted(function, 4) or 'nothing'}",
            *WITHOUT_TOOLS,
        )
    for key in ("parameters", "response"):
        if is_geminis(function.get(key)):
            function = {**function, key: json_schema(function[key])}
    return {**tool, "function": function}


def _function(tool: Json) -> Json:
    """A definition's own fields, with its schema under `parameters`."""
    is_custom = tool.get("type") == "custom"
    if is_custom and isinstance(tool.get("custom"), dict):
        tool = tool["custom"]
    function = {}
    for key, value in tool.items():
        is_wrapping = key == "type" and value in ("function", "custom")
        if value is None or is_wrapping or key in _SETTINGS:
            continue
        if key in _SCHEMA_NAMES and isinstance(value, dict):
            function[_SCHEMA_NAMES[key]] = value.get("json", value)  # Bedrock's has that key
        else:
            function[key] = value
    # Anthropic calls a tool "custom" too, but gives it a schema.
    if is_custom and "parameters" not in function:
        return _taking_text(function)
    return function


def _taking_text(function: Json) -> Json:
    """A grammar for the text stays under `format`."""
    if function.get("format") == {"type": "text"}:
        del function["format"]
    properties = {CUSTOM_ARGUMENT: {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": [CUSTOM_ARGUMENT]}
    return {**function, "parameters": schema}


def _declared(declaration: Json) -> Json:
    """Gemini's declaration, whose `behavior` only says whether its API waits for the result."""
    fields = {key: value for key, value in declaration.items() if key != "behavior"}
    for key in fields.keys() & {"parameters", "response"}:
        fields[key] = json_schema(fields[key])
    return _function(fields)


def _in_namespace(function: Json, namespace: Json) -> Json:
    function["name"] = qualified(function.get("name"), namespace.get("name"))
    descriptions = [
        str(one["description"]) for one in (namespace, function) if one.get("description")
    ]
    if descriptions:
        function["description"] = "\n\n".join(descriptions)
    return function


def qualified(name: Any, namespace: Any) -> Any:
    """OpenAI's namespaces may each have a function of one name, so "crm.find" keeps them apart."""
    return f"{namespace}.{name}" if name and namespace else name
