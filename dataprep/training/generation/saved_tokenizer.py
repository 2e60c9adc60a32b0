"""A folder's tokenizer, with a chat template that gives the stored ids."""

from typing import Any

from dataprep.core.task import SEQ2SEQ
from dataprep.store.folder import PreparedFolder
from dataprep.store.manifest import TOKENIZER_FOLDER, Manifest
from dataprep.support.aliases import Json
from dataprep.tokenization.templates import DEFAULT_FORMAT, PROMPT_FORMAT

# A seq2seq source is the messages before the last answer, with line ends between.
_SOURCE = (
    "{% set source = messages[:-1] if messages[-1].role == 'assistant' else messages %}"
    "{{ before + source | map(attribute='content') | join('\\n') + after }}"
)
# `apply_chat_template` adds no special tokens, so the template spells those that the rows have.
_WITH_SPECIAL_TOKENS = (
    "{% if not (own_bos and text.startswith(own_bos)) %}{{ opening }}"
    "{% if not text.startswith(' ') %}{{ gaps.get(messages[0].role, gaps.user) }}{% endif %}"
    "{% endif %}{{ text + closing }}"
)


def load_tokenizer(folder: PreparedFolder) -> Any:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder.path / TOKENIZER_FOLDER)
    manifest, templates = folder.manifest, tokenizer.chat_template
    if manifest.task == SEQ2SEQ or not templates:
        tokenizer.chat_template = _template_of_format(manifest, tokenizer)
    elif defaults := _defaults(manifest):
        if isinstance(templates, dict):
            tokenizer.chat_template = {name: defaults + text for name, text in templates.items()}
        else:
            tokenizer.chat_template = defaults + templates
    return tokenizer


def _assignments(values: Json) -> str:
    """Jinja reads Python's spelling of any JSON value. A line end after a tag prints nothing."""
    return "".join(f"{{% set {name} = {value!r} %}}\n" for name, value in values.items())


def _defaults(manifest: Manifest) -> str:
    """Jinja that gives each --template-arg its value, unless the caller gives another."""
    lines = []
    for name, value in manifest.encoding.template_args.items():
        line = _assignments({name: value})
        if name not in manifest.tokenizer.special_tokens:  # transformers always gives these
            line = f"{{% if {name} is not defined %}}{line}{{% endif %}}\n"
        lines.append(line)
    return "".join(lines)


def _template_of_format(manifest: Manifest, tokenizer: Any) -> str:
    facts, prompt_format = manifest.tokenizer, manifest.encoding.prompt_format
    opening, closing = facts.source_wrap
    if manifest.task == SEQ2SEQ:
        body, values, system_gap = _SOURCE, {"own_bos": ""}, {}
    else:
        system_gap = {"system": _gap(tokenizer, opening, "Hello")}  # it comes without the format
        prompt_format, closing = prompt_format or DEFAULT_FORMAT, []
        body, values = PROMPT_FORMAT, {"own_bos": facts.special_tokens.get("bos_token", "")}
        values["eos_token"] = facts.special_tokens["eos_token"]
    values["before"], _, values["after"] = (prompt_format or "").partition("{prompt}")
    for name, ids in (("opening", opening), ("closing", closing)):
        values[name] = "".join(tokenizer.convert_ids_to_tokens(ids))
    gaps = {"user": _gap(tokenizer, opening, values["before"] + "Hello"), **system_gap}
    text = f"{{% set text %}}{body}{{% endset %}}\n"
    return _assignments({**values, "gaps": gaps}) + text + _WITH_SPECIAL_TOKENS


def _gap(tokenizer: Any, opening: list[int], text: str) -> str:
    """The text to put between the BOS and `text`, so that `text` keeps the ids that it has alone.
    SentencePiece puts a space before a text, but some variants put none after a BOS."""

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False))

    spelled = "".join(tokenizer.convert_ids_to_tokens(opening))
    return "" if encode(spelled + text) == opening + encode(text) else " "
