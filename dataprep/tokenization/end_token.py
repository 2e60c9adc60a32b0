"""Mend a chat template that writes nothing after the last answer.

GLM's does: its model stops at the tag that opens the next turn, and the last answer has no next
turn. A model that is trained on such rows never learns to stop.
"""

import json
from typing import Any

from dataprep.core.conversation import Message

_ANSWER = "The probed answer"
_COMPARED_CHARS = 12
_QUESTION = {"role": "user", "content": "Question"}
_CALL = {"id": "call00001", "type": "function", "function": {"name": "find", "arguments": {}}}
_RESULT = {"role": "tool", "content": "Result", "name": "find", "tool_call_id": _CALL["id"]}
_ENDING = (
    "{{%- if messages[-1]['role'] == 'assistant' and not add_generation_prompt -%}}"
    "{{{{- {after_call} if messages[-1]['tool_calls'] else {after_text} -}}}}"
    "{{%- endif -%}}"
)


def add_end_token(tokenizer: Any) -> str | None:
    """Have the tokenizer's template end the last answer as it ends any other, or else with EOS.
    Returns that token, or None if the template needs none."""
    answered = [_QUESTION, {"role": "assistant", "content": _ANSWER}]
    if not isinstance(tokenizer.chat_template, str):
        return None
    _, answer, tail = _rendered(tokenizer, answered).partition(_ANSWER)
    if not answer or tail.strip():
        return None
    after_text = _next_token(tokenizer, answered, _QUESTION) or tokenizer.eos_token
    if not after_text:
        return None
    calling: list[Message] = [
        _QUESTION,
        {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    ]
    after_call = _next_token(tokenizer, calling, _RESULT) or after_text
    tokens = {"after_text": after_text, "after_call": after_call}
    literals = {name: json.dumps(token, ensure_ascii=False) for name, token in tokens.items()}
    # Jinja drops one line end at the end of a template, and would print it before our part.
    tokenizer.chat_template = tokenizer.chat_template.removesuffix("\n") + _ENDING.format(
        **literals
    )
    return str(after_text)


def _rendered(tokenizer: Any, messages: list[Message]) -> str:
    try:
        return str(tokenizer.apply_chat_template(messages, tokenize=False))
    except Exception:  # a template is code. The encoder reports one that doesn't work.
        return ""


def _next_token(tokenizer: Any, messages: list[Message], following: Message) -> str | None:
    """The added token that the template writes first when one more message follows."""
    alone, longer = _rendered(tokenizer, messages), _rendered(tokenizer, [*messages, following])
    # An earlier answer may be written otherwise than a last one, as without its reasoning.
    last_words = alone.rstrip()[-_COMPARED_CHARS:]
    rest = longer.rpartition(last_words)[2].lstrip() if last_words else ""
    return max(
        (t for t in tokenizer.get_added_vocab() if rest.startswith(t)), key=len, default=None
    )
