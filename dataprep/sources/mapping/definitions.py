"""Tool definitions, from each provider's form into that of transformers."""

from typing import Any

from dataprep.core.aliases import Json
from dataprep.core.wording import quoted
from dataprep.sources.mapping import built_ins, schemas
from dataprep.sources.mapping.cells import BadRow, as_json, as_list, first_of, parse_nested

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


def tool_definitions(value: Any) -> list[Json] | None:
    given = as_json(parse_nested(value, "tools (see --tools-column)")) or []
    if isinstance(given, dict):
        given = [] if given.keys() & _GEMINI_CONFIG else given.get("tools", given)
    tools = [parse_nested(tool, "tools") for tool in as_list(given)]
    return [one for tool in _objects(tools) for one in _definitions(tool)] or None


def _objects(value: Any) -> list[Json]:
    tools = as_list(value)
    if not all(isinstance(tool, dict) for tool in tools):
        raise BadRow("tools are not a list of objects")
    return tools


def _definitions(tool: Json) -> list[Json]:
    """The functions that one item of a list of tools defines."""
    if isinstance(tool.get("function"), dict):
        return [_standard(tool)]
    if tool.get("cachePoint") is not None or built_ins.is_offer(tool):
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
        raise BadRow(f"tools: a tool has no name, only {quoted(function, 4) or 'nothing'}")
    for key in ("parameters", "response"):
        if schemas.is_geminis(function.get(key)):
            function = {**function, key: schemas.json_schema(function[key])}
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
        fields[key] = schemas.json_schema(fields[key])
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
