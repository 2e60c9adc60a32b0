"""The reference encoder for causal models: real Jinja and `tokenizers`, one row at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dataprep.core.codes import IGNORED_LABEL, Note
from dataprep.core.conversation import TEXT_ROLE, Conversation
from dataprep.core.ragged import Ints
from dataprep.tokenization.masking import Masker, Rendered, Span
from dataprep.tokenization.spec import TokenizationSpec
from dataprep.tokenization.special_tokens import SpecialTokenGuard
from dataprep.tokenization.templates import Template, UnusableRow
from dataprep.tokenization.vocabulary import Vocabulary

TRAINED_ROLES = ("assistant", TEXT_ROLE)
# `tokenizers` holds about 100 bytes a token while it encodes.
_BATCH_CHARS = 2**17


class Tokens(NamedTuple):
    """A row's ids, and where its messages are among them."""

    ids: Ints
    prompts: list[Span]
    answers: list[Span]
    notes: int = 0

    @classmethod
    def of(
        cls, ids: Ints, roles: Sequence[str], spans: dict[int, Span], notes: int = 0
    ) -> "Tokens":
        prompts = [span for i, span in spans.items() if roles[i] not in TRAINED_ROLES]
        answers = [span for i, span in spans.items() if roles[i] in TRAINED_ROLES]
        return cls(ids, sorted(prompts), sorted(answers), notes)

    def labels(self, train_on: str) -> Ints:
        if train_on == "all":
            return self.ids
        labels = np.full_like(self.ids, IGNORED_LABEL)
        for start, _, end in self.answers[-1:] if train_on == "last" else self.answers:
            labels[start:end] = self.ids[start:end]
        return labels


class ReferenceEncoder:
    """Defines the right ids and spans of a row. The fast path is checked against it."""

    def __init__(self, spec: TokenizationSpec, vocabulary: Vocabulary) -> None:
        self.template = Template(spec)
        added = [token.content for token in vocabulary.added.values()]
        self.masker = Masker(self.template, added, spec.facts.special_tokens.get("eos_token", ""))
        self._bos = np.array(spec.facts.source_wrap[0], np.int32)
        self._bos_text = spec.facts.special_tokens.get("bos_token")
        self._format = spec.options.prompt_format or ""
        # Tags that the template itself reads in messages, like <think>, are meant as tokens.
        exempt = [*self.triggers, *(["<think>"] if "</think>" in self.triggers else [])]
        self.guard = SpecialTokenGuard(vocabulary, not spec.options.allow_special, exempt)

    @cached_property
    def triggers(self) -> list[str]:
        """Strings, such as </think>, that make the template render a message differently. Each
        constant in the template is tried in some messages, to see whether it has that effect."""
        constants = {text for text in self.template.constants() if text.strip() and len(text) < 80}
        searched = self.template.searched_strings()
        tags = {text for text in searched if not text.replace("_", "").isalnum()}
        found = constants & tags
        for roles in (("system", "user", "assistant"), ("user", "assistant") * 2):
            slots = [f"\udc00{index}\udc00" for index in range(len(roles))]
            plain = self._try_render(roles, slots)
            for constant in constants - found if plain else ():
                for shape in ("{0}a", "a{0}", "a{0}b", "{0}"):
                    text = shape.format(constant).strip()
                    expected = plain
                    for slot in slots:
                        expected = expected.replace(slot, text)
                    if self._try_render(roles, [text] * len(roles)) != expected:
                        found.add(constant)
                        break
        return sorted({trigger.strip() for trigger in found})

    def _try_render(self, roles: Sequence[str], texts: Sequence[str]) -> str:
        try:
            return self.template.render(Conversation.of(roles, texts))
        except UnusableRow:
            return ""

    def prefix(self, roles: Sequence[str]) -> Ints:
        """The tokenizer's own BOS, unless a template or the prompt format writes it."""
        in_format = self._bos_text and self._format.startswith(self._bos_text)
        written = self.template.is_chat or in_format
        return self._bos[:0] if written and roles[0] != TEXT_ROLE else self._bos

    def encode(self, conversations: Sequence[Conversation]) -> Iterator[Tokens | UnusableRow]:
        batch: list[tuple[Conversation, Rendered | UnusableRow]] = []
        chars = 0
        for conversation in conversations:
            try:
                rendered = self.masker.locate(Conversation(*map(self.guard.hide, conversation)))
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
            prefix = self.prefix(roles)
            # A token belongs to a span if it overlaps it.
            chars = np.array(list(rendered.spans.values()))
            starts = np.searchsorted(offsets[:, 1], chars[:, :1], "right")
            ends = np.searchsorted(offsets[:, 0], chars[:, 1:], "left")
            places = (np.hstack([starts, ends]) + len(prefix)).tolist()
            spans = {i: Span(*place) for i, place in zip(rendered.spans, places, strict=True)}
            notes = rendered.notes | Note.SPECIAL_TEXT * self.guard.has_hidden(rendered.text)
            tokens = Tokens.of(np.concatenate([prefix, ids]), roles, spans, notes)
            if all(answer.stop > answer.start for answer in tokens.answers):
                yield tokens
            else:
                yield UnusableRow("the tokenizer leaves nothing of its answer")
