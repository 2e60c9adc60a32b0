"""The step of --redact."""

import re
from dataclasses import dataclass, replace
from typing import Any

from dataprep.core.codes import Note
from dataprep.core.conversation import Conversation, Rejection
from dataprep.core.reasons import Reason
from dataprep.core.rows import Rows
from dataprep.curation.rewriting import personal
from dataprep.curation.rewriting.texts import rewritten, suspects
from dataprep.curation.step import RowContext, RowStep

# A name that was cut short to be quoted, and so may end in a part of an address or a number.
_CUT_QUOTATION = re.compile(r"""(["'])(?:(?!\1).)*…\1""")


def make_step(context: RowContext) -> RowStep:
    return Redact(tuple(context.reading.redact or ()), context.reading.system)


@dataclass(frozen=True)
class Redact:
    """`system` is the user's own --system text, which stays as they typed it."""

    kinds: tuple[str, ...]
    system: str | None = None
    name = "--redact"

    def __call__(self, rows: Rows) -> Rows:
        rewrites = [(personal.SIGNS[kind], Redact((kind,)).rewrite) for kind in self.kinds]
        results = {}
        changes = dict(rows.changes)
        for row in suspects(rows, rewrites):
            old, done = rows.conversation(row), list[tuple[str, str]]()
            messages = [
                m if m["content"] == self.system else self._value(m, f"message {number}", done)
                for number, m in enumerate(old.messages, 1)
            ]
            others = (self._value(part, "beside the messages", done) for part in old[1:])
            new = Conversation(messages, *others)
            if done:
                results[row], changes[row] = new, [*changes.get(row, ()), *dict.fromkeys(done)]
        rows = rows.rewritten(results).noted(list(results), Note.REDACTED)
        # The start of a row that is set aside would go into the ledger, raw and cut anywhere.
        rejected = {row: Rejection(self._in(r.reason), "") for row, r in rows.rejected.items()}
        return replace(rows, rejected=rejected, changes=changes)

    def _in(self, reason: Reason) -> Reason:
        text, remedy = self.in_sentence(reason.text), self.in_sentence(reason.remedy)
        way_out = tuple(map(self.in_sentence, reason.way_out))
        return reason._replace(text=text, remedy=remedy, way_out=way_out)

    def rewrite(self, text: str, key: str = "") -> str:
        return personal.redacted(text, self.kinds, key)[0]

    def in_sentence(self, sentence: str) -> str:
        """For a reason or a warning of ours, which may quote the data."""
        return self.rewrite(_CUT_QUOTATION.sub(r"\1…\1", sentence))

    def _value(self, value: Any, where: str, done: list[tuple[str, str]]) -> Any:
        def rewrite(text: str, key: str) -> str:
            text, found = personal.redacted(text, self.kinds, key.removeprefix(" content"))
            done.extend((f"{where}: put in [{kind}]", "") for kind in found)
            return text

        return rewritten(value, rewrite)
