"""Render chat templates as transformers does, without the seconds that importing it takes."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.ext
from jinja2 import nodes
from jinja2.parser import Parser

from dataprep.core.aliases import Json
from dataprep.core.conversation import BareCalls, Conversation, Message
from dataprep.core.wording import first_line
from dataprep.errors import DataprepError
from dataprep.tokenization.sandbox import Sandbox
from dataprep.tokenization.spec import TokenizationSpec
from dataprep.tokenization.template_code import TemplateCode

# The key of a message whose empty content the template gets as null.
_NULL_CONTENT = "has_null_content"
DEFAULT_FORMAT = "{prompt}\n"
PROMPT_FORMAT = (
    "{% for m in messages %}"
    "{% if m.role == 'system' %}{{ m.content + '\\n\\n' }}"
    "{% elif m.role == 'assistant' %}{{ m.content + eos_token }}"
    "{% else %}{{ before + m.content + after }}{% endif %}"
    "{% endfor %}"
)


_PLAIN_JSON = json.JSONEncoder(ensure_ascii=False)


class UnusableRow(Exception):
    """The reason why a conversation can't be trained on with this template."""


class CallForm(NamedTuple):
    """What a template needs of a tool call, and what it prints of it."""

    needs_strings: bool = False
    needs_null_content: bool = False
    prints_argument_names: bool = True
    # Whether it prints the arguments as one piece of JSON.
    prints_json: bool = False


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
    if not ensure_ascii and indent is None and not more:
        return _PLAIN_JSON.encode(value)
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **more)


class Template:
    """A tokenizer's chat template, or the prompt format where there is none."""

    def __init__(self, spec: TokenizationSpec) -> None:
        facts = spec.facts
        self.is_chat = bool(facts.templates)
        self.name = f"the chat template {facts.template_name}"
        self._variables = facts.special_tokens | spec.options.template_args
        sources = facts.templates
        if not self.is_chat:
            prompt_format = spec.options.prompt_format or DEFAULT_FORMAT
            before, _, after = prompt_format.partition("{prompt}")
            self._variables |= {"before": before, "after": after}
            self.name, sources = f"the prompt format {prompt_format!r}", {"default": PROMPT_FORMAT}
            if "eos_token" not in self._variables:
                raise DataprepError(
                    f"{facts.name} has neither a chat template nor an end token, so a model would "
                    "never learn to stop. Give --chat-template, or another tokenizer."
                )
        # Templates come from the Hub, so they run in the sandbox.
        environment = Sandbox(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
        )
        environment.filters["tojson"] = _to_json
        today = datetime.fromisoformat(spec.date)
        environment.globals.update(
            raise_exception=_refuse, strftime_now=lambda format: today.strftime(format)
        )
        try:
            self._compiled = {name: environment.from_string(text) for name, text in sources.items()}
            trees = {name: environment.parse(text) for name, text in sources.items()}
            self.code = TemplateCode(
                trees["default"], list(trees.values()), spec.options.template_args
            )
        except (jinja2.TemplateError, KeyError) as error:
            raise DataprepError(
                f"Can't use {self.name}: it is not valid ({first_line(error)}). "
                "Give another with --chat-template."
            ) from None
        for compiled in self._compiled.values():  # each rendering copies them, and a chain is slow
            compiled.globals = dict(compiled.globals)
        names = (name for tree in trees.values() for name in tree.find_all(nodes.Name))
        # The names that the template reads, such as `tools` and `enable_thinking`.
        self.variables = {name.name for name in names if name.ctx == "load"}
        self.splits_thinking = any("</think>" in text for text in sources.values())

    def render(self, conversation: Conversation, generation_prompt: bool = False) -> str:
        name = "tool_use" if conversation.tools and "tool_use" in self._compiled else "default"
        given = {"documents": None, **self._variables, **(conversation.template_args or {})}
        try:
            return self._compiled[name].render(
                given,
                messages=list(map(_for_template, conversation.messages)),
                tools=conversation.tools,
                add_generation_prompt=generation_prompt,
            )
        except Exception as error:  # a template is code, and can raise anything
            raise UnusableRow(f"the chat template refuses it: {first_line(error)}") from None

    def arguments_read(self, template_args: Json | None) -> str:
        """Those of a row's arguments that the template reads, as a key for what depends on them."""
        if not template_args:
            return ""
        return json.dumps({k: v for k, v in template_args.items() if k in self.variables})

    def adapted(self, conversation: Conversation) -> Conversation:
        """With its tool calls in the form that the data gave, where the template needs that."""
        messages = [self._adapted(m) if "tool_calls" in m else m for m in conversation.messages]
        return conversation._replace(messages=messages)

    def _adapted(self, message: Message) -> Message:
        calls, form = message["tool_calls"], self.call_form
        is_null = form.needs_null_content and isinstance(calls, BareCalls)
        calls = list(map(_with_string_arguments, calls)) if form.needs_strings else calls
        return {**message, "tool_calls": calls, **({_NULL_CONTENT: True} if is_null else {})}

    @cached_property
    def call_form(self) -> CallForm:
        """The first form in which the template prints a call's arguments, and not as Python."""
        arguments = {"whereabouts": "Somewhere", "mode": "é"}
        function = {"name": "find", "arguments": arguments}
        call = {"id": "call00001", "type": "function", "function": function}
        for is_null, as_string in product((False, True), repeat=2):
            probe = Conversation.of(("user", "assistant"), ("Question", ""))
            calls = [_with_string_arguments(call) if as_string else call]
            probe.messages[1] |= {"tool_calls": calls, _NULL_CONTENT: is_null}
            with suppress(UnusableRow):
                if "Somewhere" in (text := self.render(probe)) and str(arguments) not in text:
                    is_json = _to_json(arguments) in text
                    return CallForm(as_string, is_null, "whereabouts" in text, is_json)
        return CallForm()


def _for_template(message: Message) -> Message:
    if "reasoning_content" in message:  # gpt-oss's template has its own name for it
        message = {"thinking": message["reasoning_content"], **message}
    return {**message, "content": None} if message.get(_NULL_CONTENT) else message


def spelled_arguments(arguments: Any, as_given: bool = False) -> str:
    """A call's arguments as JSON. With `as_given`, as the data spells them, if it does."""
    if as_given and isinstance(arguments, str):
        return arguments
    return (as_given and getattr(arguments, "spelling", "")) or _PLAIN_JSON.encode(arguments)


def _with_string_arguments(call: Json) -> Json:
    arguments = spelled_arguments(call["function"]["arguments"], as_given=True)
    return {**call, "function": {**call["function"], "arguments": arguments}}
