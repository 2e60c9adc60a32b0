"""The tools that a vendor defines, such as its web search. The data holds no schema for them, and
the model that is trained won't have them.

A tool that is only offered is left out of the row's tools. A row that uses one is rejected.
"""

import re

from dataprep.core.aliases import Json
from dataprep.core.wording import quoted
from dataprep.sources.mapping.cells import BadRow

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


def is_offer(tool: Json) -> bool:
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
            raise used(undefined[0])
    return bool(keys) and all(map(_OFFERED_KEY.fullmatch, keys))


def is_use(kind: str) -> bool:
    """For a kind of item or part that no reader knows."""
    return bool(_USE.fullmatch(kind))


def used(kind: str) -> BadRow:
    return BadRow(f"a vendor's built-in tool ({quoted([kind])}) has no definition in the data")
