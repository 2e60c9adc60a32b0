"""Render chat templates as transformers does, without the seconds that importing it takes."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import product
from types import BuiltinMethodType
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.ext
from jinja2 import nodes
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from dataprep.core.conversation import BareCalls, Conversation, Message
from dataprep.core.reasons import TOKENIZING, Reason
from dataprep.errors import DataprepError
from dataprep.support.aliases import Json
from dataprep.support.wording import first_line
from dataprep.tokenization.spec import TokenizationSpec
from dataprep.tokenization.template_code import TemplateCode

_DICT_ATTRIBUTES = frozenset(dir(dict))
# The sandbox allows each of these.
_SAFE_ATTRIBUTES = {
    str: {"startswith", "endswith", "strip", "lstrip", "rstrip", "split", "replace"},
    dict: {"get", "items"},
    LoopContext: {"first", "last", "index", "index0"},
}

# The key of a message whose empty content the template gets as null.
_NULL_CONTENT = "has_null_content"
_OTHER_TEMPLATE = "Use a model whose template takes such rows, or --chat-template."
DEFAULT_FORMAT = "{prompt}\n"
PROMPT_FORMAT = (
    "{% for m in messages %}"
    "{% if m.role == 'system' %}{{ m.content + '\\n\\n' }}"
    "{% elif m.role == 'assistant' %}{{ m.content + eos_token }}"
    "{% else %}{{ before + m.content + after }}{% endif %}"
    "{% endfor %}"
)


_PLAIN_JSON = json.JSONEncoder(ensure_ascii=False)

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


class Sandbox(ImmutableSandboxedEnvironment):
    """Allows and refuses what its parent does, which takes several checks for each attribute."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if attribute in _SAFE_ATTRIBUTES.get(type(obj), ()):
            return getattr(obj, attribute)
        if type(obj) is Namespace and not attribute.startswith("_"):
            value = getattr(obj, attribute, None)
            if value is not None and not callable(value):
                return value
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(obj) is dict and type(argument) is str and argument not in _DICT_ATTRIBUTES:
            return obj[argument] if argument in obj else self.undefined(obj=obj, name=argument)
        return super().getitem(obj, argument)

    def call(self, context: Any, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_method = type(obj) is BuiltinMethodType
        if is_method and obj.__name__ in _SAFE_ATTRIBUTES.get(type(obj.__self__), ()):
            kwargs.pop("_block_vars", None)
            kwargs.pop("_loop_vars", None)
            return obj(*args, **kwargs)
        return super().call(context, obj, *args, **kwargs)


class UnusableRow(Exception):
    """Raised for a conversation that can't be trained on with this template and tokenizer."""

    def __init__(self, code: str, text: str, remedy: str = _OTHER_TEMPLATE) -> None:
        super().__init__(text)
        self.reason = Reason(code, text, remedy, step=TOKENIZING)


class CallForm(NamedTuple):
    """The form in which a template needs tool calls, and the parts that it prints."""

    needs_strings: bool = False
    needs_null_content: bool = False
    prints_argument_names: bool = True
    # Whether the template prints the arguments as one piece of JSON.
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
            raise UnusableRow(
                "template-refuses", f"the chat template refuses it: {first_line(error)}"
            ) from None

    def arguments_read(self, template_args: Json | None) -> str:
        """A cache key made of the row's template arguments that the template reads."""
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
