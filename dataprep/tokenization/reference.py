"""The reference encoder for causal models: real Jinja and `tokenizers`, one row at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

import numpy as np

from dataprep.core.codes import IGNORED_LABEL, Note
from dataprep.core.conversation import TEXT_ROLE, Conversation, Message, is_context
from dataprep.core.ragged import Ints
from dataprep.tokenization.masking import Masker, Rendered, Span, without_end
from dataprep.tokenization.spec import TokenizationSpec
from dataprep.tokenization.special_tokens import SpecialTokenGuard
from dataprep.tokenization.templates import Template, UnusableRow
from dataprep.tokenization.vocabulary import Vocabulary

OTHER_TOKENIZER = "Use a model whose tokenizer knows this text."
TRAINED_ROLES = ("assistant", TEXT_ROLE)
# `tokenizers` holds about 100 bytes a token while it encodes.
_BATCH_CHARS = 2**17


class Tokens(NamedTuple):
    """A row's ids, and where its messages are among them."""

    ids: Ints
    prompts: list[Span]
    answers: list[Span]
    # The answers that the data marks as context.
    context: list[Span]
    notes: int = 0

    @classmethod
    def of(cls, ids: Ints, roles: Sequence[str], spans: list[Span], notes: int = 0) -> "Tokens":
        prompts = [span for span in spans if roles[span.message] not in TRAINED_ROLES]
        answers = [span for span in spans if roles[span.message] in TRAINED_ROLES]
        return cls(ids, sorted(prompts), sorted(answers), [], notes)

    def weighted(self, messages: list[Message]) -> "Tokens":
        """With the answers that are context set apart."""
        context = [span for span in self.answers if is_context(messages[span.message])]
        answers = [span for span in self.answers if not is_context(messages[span.message])]
        return self._replace(answers=answers, context=context)

    def labels(self, train_on: str) -> Ints:
        if train_on == "all":
            labels = self.ids.copy() if self.context else self.ids
            for start, _, end, _ in self.context:
                labels[start:end] = IGNORED_LABEL
            return labels
        labels = np.full_like(self.ids, IGNORED_LABEL)
        last = max(span.message for span in self.answers)
        for start, _, end, message in self.answers:
            if train_on != "last" or message == last:
                labels[start:end] = self.ids[start:end]
        return labels


class ReferenceEncoder:
    """Defines the right ids and spans of a row. The fast path is checked against it."""

    def __init__(self, spec: TokenizationSpec, vocabulary: Vocabulary) -> None:
        self.template, self.unk_id = Template(spec), spec.facts.unk_id
        added = [token.content for token in vocabulary.added.values()]
        self._bos = np.array(spec.facts.source_wrap[0], np.int32)
        self._bos_text = spec.facts.special_tokens.get("bos_token", "")
        self._eos_text = spec.facts.special_tokens.get("eos_token", "")
        self.masker = Masker(self.template, added, self._bos_text, self._eos_text)
        # Tags that the template itself reads in messages, like <think>, are meant as tokens.
        exempt = [*self.triggers, *(["<think>"] if "</think>" in self.triggers else [])]
        self.guard = SpecialTokenGuard(vocabulary, not spec.options.allow_special, exempt)

    @cached_property
    def triggers(self) -> list[str]:
        """Strings, such as </think>, that make the template render a message differently. Each
        constant in the template is tried in some messages, to see whether it has that effect."""
        constants = {
            text for text in self.template.code.constants() if text.strip() and len(text) < 80
        }
        searched = self.template.code.searched_strings()
        tags = {text for text in searched if not text.replace("_", "").isalnum()}
        found = constants & tags
        for roles in (("system", "user", "assistant"), ("user", "assistant") * 2):
            slots = [f"\udc00{index}\udc00" for index in range(len(roles))]
            if not (plain := self._try_render(roles, slots)):
                continue
            for constant in constants - found:
                for shape in ("{0}a", "a{0}", "a{0}b", "{0}"):
                    text = shape.format(constant).strip()
                    expected = plain
                    for slot in slots:
                        expected = expected.replace(slot, text)
                    if self._try_render(roles, [text] * len(roles)) != expected:
                        found.add(constant)
                        break
        return sorted({trigger.strip() for trigger in found})

    @cached_property
    def literals(self) -> list[str]:
        """The triggers, and all else whose place in a text may bear on the text or its spans."""
        thinking = ("<think>", "</think>") if self.template.splits_thinking else ()
        at_edges = filter(None, map(str.strip, self.template.code.edge_strings()))
        return sorted({*self.triggers, *thinking, *at_edges})

    def _try_render(self, roles: Sequence[str], texts: Sequence[str]) -> str:
        try:
            return self.template.render(Conversation.of(roles, texts))
        except UnusableRow:
            return ""

    def prefix(self, roles: Sequence[str], text: str) -> Ints:
        """The tokenizer's own BOS, unless a chat template or the rendered text sees to it."""
        is_templated = self.template.is_chat and roles[0] != TEXT_ROLE
        has_its_own = self._bos_text and text.startswith(self._bos_text)
        return self._bos[:0] if is_templated or has_its_own else self._bos

    def locate(self, conversation: Conversation) -> Rendered:
        hidden = conversation = self.template.adapted(conversation)
        if not self.template.is_chat or self.guard.may_find(conversation):
            hidden = Conversation(*map(self.guard.hide, conversation))
        if not self.template.is_chat:  # the prompt format ends each answer with EOS
            for answer in (m for m in hidden.messages if m["role"] == "assistant"):
                answer["content"] = without_end(answer["content"], self._eos_text)
        rendered = self.masker.locate(hidden)
        # A template that prints arguments as Python does would spell out what hides a token.
        may_be_escaped = "\\ud8" in rendered.text and hidden != conversation
        if may_be_escaped and self.guard.shown(rendered.text) != self.template.render(conversation):
            raise UnusableRow(
                "template-rewrites",
                "the chat template rewrites a special token that the row spells",
            )
        return rendered

    def encode(self, conversations: Sequence[Conversation]) -> Iterator[Tokens | UnusableRow]:
        batch: list[tuple[Conversation, Rendered | UnusableRow]] = []
        chars = 0
        for conversation in conversations:
            try:
                rendered = self.locate(conversation)
                batch.append((conversation, rendered))
                chars += len(rendered.text)
            except UnusableRow as reason:
                batch.append((conversation, reason))
            if chars >= _BATCH_CHARS:
                yield from self._tokenize(batch)
                batch, chars = [], 0
        yield from self._tokenize(batch)

    def _tokenize(
        self, batch: list[tuple[Conversation, Rendered | UnusableRow]]
    ) -> Iterator[Tokens | UnusableRow]:
        encoded = iter(self.guard.encode([r.text for _, r in batch if isinstance(r, Rendered)]))
        for conversation, rendered in batch:
            if isinstance(rendered, UnusableRow):
                yield rendered
                continue
            ids, offsets = next(encoded)
            roles = [message["role"] for message in conversation.messages]
            prefix = self.prefix(roles, rendered.text)
            # A span gets every token that overlaps its characters.
            chars = np.array(rendered.spans).reshape(-1, 4)
            starts = np.searchsorted(offsets[:, 1], chars[:, :1], "right")
            ends = np.searchsorted(offsets[:, 0], chars[:, 1:3], "left")
            places = np.hstack([starts + len(prefix), ends + len(prefix), chars[:, 3:]])
            spans = list(starmap(Span, places.tolist()))
            notes = rendered.notes | (
                Note.SPECIAL_TEXT if self.guard.has_hidden(rendered.text) else 0
            )
            tokens = Tokens.of(np.concatenate([prefix, ids]), roles, spans, notes)
            tokens = tokens.weighted(conversation.messages)
            if all(answer.stop > answer.start for answer in tokens.answers):
                yield tokens
            else:
                yield UnusableRow(
                    "no-tokens", "the tokenizer leaves nothing of its answer", OTHER_TOKENIZER
                )
