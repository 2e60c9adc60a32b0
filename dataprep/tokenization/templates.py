"""Render chat templates as transformers does, without the seconds that importing it takes."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
from jinja2 import nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dataprep.core.conversation import Conversation
from dataprep.core.wording import first_line
from dataprep.errors import DataprepError
from dataprep.tokenization.spec import TokenizationSpec

_DEFAULT_FORMAT = "{prompt}\n"
_PROMPT_FORMAT = (
    "{% for m in messages %}"
    "{% if m.role == 'system' %}{{ m.content + '\\n\\n' }}"
    "{% elif m.role == 'assistant' %}{{ m.content + eos_token }}"
    "{% else %}{{ before + m.content + after }}{% endif %}"
    "{% endfor %}"
)


class UnusableRow(Exception):
    """The reason why a conversation can't be trained on with this template."""


class _Generation(jinja2.ext.Extension):
    """Renders the body of a `{% generation %}` block, a tag that transformers adds to Jinja."""

    tags = {"generation"}  # noqa: RUF012 (Jinja's own attribute)

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("_body"), [], [], body).set_lineno(line)

    def _body(self, caller: Callable[[], str]) -> str:
        return caller()


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None, **more: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **more)


class Template:
    """A tokenizer's chat template, or the prompt format where there is none."""

    def __init__(self, spec: TokenizationSpec) -> None:
        facts = spec.facts
        self.is_chat = bool(facts.templates)
        self.name = f"the chat template {facts.template_name}"
        self._variables = dict(facts.special_tokens)
        sources = facts.templates
        if not self.is_chat:
            prompt_format = spec.options.prompt_format or _DEFAULT_FORMAT
            before, _, after = prompt_format.partition("{prompt}")
            self._variables |= {"before": before, "after": after}
            self.name, sources = f"the prompt format {prompt_format!r}", {"default": _PROMPT_FORMAT}
            if "eos_token" not in self._variables:
                raise DataprepError(
                    f"{facts.name} has neither a chat template nor an end token, so a model would "
                    "never learn to stop. Give --chat-template, or another tokenizer."
                )
        # Templates come from the Hub, so they run in the sandbox.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
        )
        environment.filters["tojson"] = _to_json
        today = datetime.fromisoformat(spec.date)
        environment.globals.update(
            raise_exception=_refuse, strftime_now=lambda format: today.strftime(format)
        )
        try:
            self._compiled = {name: environment.from_string(text) for name, text in sources.items()}
            self._tree = environment.parse(sources["default"])
        except (jinja2.TemplateError, KeyError) as error:
            raise DataprepError(
                f"Can't use {self.name}: it is not valid ({first_line(error)}). "
                "Give another with --chat-template."
            ) from None

    def render(self, conversation: Conversation, generation_prompt: bool = False) -> str:
        name = "tool_use" if conversation.tools and "tool_use" in self._compiled else "default"
        messages = [
            {"thinking": m["reasoning_content"], **m} if "reasoning_content" in m else m
            for m in conversation.messages
        ]
        try:
            return self._compiled[name].render(
                messages=messages,
                tools=conversation.tools,
                documents=None,
                add_generation_prompt=generation_prompt,
                **self._variables,
            )
        except Exception as error:  # a template is code, and can raise anything
            raise UnusableRow(f"the chat template refuses it: {first_line(error)}") from None

    def constants(self) -> set[str]:
        """Every string literal in the template."""
        return _strings(self._tree)

    def searched_strings(self) -> set[str]:
        """The strings that the template looks for inside other strings."""
        found: set[str] = set()
        for compare in self._tree.find_all(nodes.Compare):
            if isinstance(compare.expr, nodes.Const) and compare.ops[0].op in ("in", "notin"):
                found |= _strings(compare.expr)
        for call in self._tree.find_all(nodes.Call):
            if getattr(call.node, "attr", "") in ("startswith", "endswith"):
                found = found.union(*map(_strings, call.args))
        return found


def _strings(node: nodes.Node) -> set[str]:
    constants = [node] if isinstance(node, nodes.Const) else node.find_all(nodes.Const)
    return {const.value for const in constants if isinstance(const.value, str) and const.value}
