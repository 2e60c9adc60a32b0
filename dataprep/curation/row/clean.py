"""The step of --clean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from dataprep.core.codes import Note
from dataprep.core.conversation import MESSAGE_GAP, TEXT_ROLE, Conversation, Message, Rejection
from dataprep.core.rows import Rows
from dataprep.curation.rewriting import html, mojibake, quotes, signatures
from dataprep.curation.rewriting.texts import rewritten, suspects
from dataprep.options.declarations import ReadOptions


class _Cleaner(NamedTuple):
    # Gives the new text, and what it took out.
    function: Callable[[str], tuple[str, str]]
    sign: str
    did: str


# In the order that they run: HTML hides a mail's lines, and quoted mail follows a signature.
_CLEANERS = {
    "mojibake": _Cleaner(mojibake.mended, mojibake.SIGN, "mended mojibake"),
    "html": _Cleaner(html.without_html, html.SIGN, "took out HTML"),
    "quotes": _Cleaner(quotes.without_quotes, quotes.SIGN, "took out quoted mail"),
    "signatures": _Cleaner(signatures.without_signature, signatures.SIGN, "took out a signature"),
}


@dataclass(frozen=True)
class Clean:
    options: ReadOptions
    name: str = "--clean"

    def __call__(self, rows: Rows) -> Rows:
        results: dict[int, Conversation | Rejection] = {}
        changes = dict(rows.changes)
        signs = [MESSAGE_GAP, *(_CLEANERS[kind].sign for kind in self.options.clean or ())]
        for row in suspects(
            rows, signs, lambda text, _: self.rewrite(text.replace(MESSAGE_GAP, ""))
        ):
            old, done = rows.conversation(row), list[tuple[str, str]]()
            messages = [self._message(m, number, done) for number, m in enumerate(old.messages, 1)]
            if done:
                changes[row] = list(dict.fromkeys(done))
            if messages != old.messages:
                results[row] = self._without_empty_messages(old, messages)
        rows = replace(rows.rewritten(results), changes=changes).noted(list(changes), Note.CLEANED)
        if self.options.strict:
            rows.check_none_rejected()
        return rows

    def rewrite(self, text: str, record: Callable[[str, str], None] = lambda *_: None) -> str:
        for kind, (function, _, did) in _CLEANERS.items():
            if kind in (self.options.clean or ()):
                new, gone = function(text)
                if new != text:
                    record(did, gone)
                    text = new if self.options.keep_whitespace else new.strip()
        return text

    def _message(self, message: Message, number: int, done: list[tuple[str, str]]) -> Message:
        def rewrite(text: str, key: str) -> str:
            return self.rewrite(
                text, lambda did, gone: done.append((f"message {number}: {did}", gone))
            )

        if message["role"] == "system" and message["content"] == self.options.system:
            return message
        pieces = (rewritten(piece, rewrite) for piece in message["content"].split(MESSAGE_GAP))
        others = {
            k: rewritten(v, rewrite) for k, v in message.items() if k not in ("role", "content")
        }
        return message | others | {"content": "\n".join(filter(str.strip, pieces))}

    def _without_empty_messages(
        self, old: Conversation, messages: list[Message]
    ) -> Conversation | Rejection:
        """As in reading: an empty system message is left out, and so are empty ones at the ends of
        a dialog that came as one message a row. Any other rejects its row."""
        messages = [m for m in messages if m["role"] != "system" or not _is_empty(m)]
        spoken = [m for m in messages if m["role"] != "system"]
        while (
            self.options.dialog_column and spoken and any(map(_is_empty, (spoken[0], spoken[-1])))
        ):
            gone = spoken.pop(0 if _is_empty(spoken[0]) else -1)
            messages = [m for m in messages if m is not gone]
        roles = {m["role"] for m in spoken}
        lacking = [role for role in ("assistant", "user") if roles.isdisjoint({role, TEXT_ROLE})]
        for role in [m["role"] for m in spoken if _is_empty(m)] + lacking:
            return Rejection(f"empty {role} message after --clean", "")
        return old._replace(messages=messages)


def _is_empty(message: Message) -> bool:
    return not message["content"] and message["role"] != "tool" and "tool_calls" not in message
