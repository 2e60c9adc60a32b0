"""Find the tokens in which a folder's answers end, from the stored rows."""

from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from dataprep.core.codes import IGNORED_LABEL
from dataprep.core.ragged import Example, Ints
from dataprep.store.folder import PreparedFolder
from dataprep.store.manifest import TOKENIZER_FOLDER

_SAMPLED_ROWS = 2000
_EXAMPLES_KEPT = 8
# Where a whole row is trained, white space may follow its end token, as in "<|im_end|>\n".
_MOST_TRAILING_TOKENS = 3


@dataclass(frozen=True)
class AnswerEnd:
    """A token after which the model must stop writing."""

    id: int
    text: str
    is_tokenizers_eos: bool
    # The shortest of the sampled rows that have the token, each cut just after the token.
    examples: list[Example]


def answer_ends(folder: PreparedFolder) -> list[AnswerEnd]:
    """The commonest token comes first. A template may have others, as for a turn that ends in a
    tool call. A seq2seq target ends as its tokenizer says, whatever the model, and has none."""
    manifest = folder.manifest
    if not manifest.task.has_aligned_labels:
        return []
    tokenizer = Tokenizer.from_file(str(folder.path / TOKENIZER_FOLDER / "tokenizer.json"))
    added, eos = tokenizer.get_added_tokens_decoder(), manifest.tokenizer.eos_id
    folder.check_shards("train")
    reader, rows = folder.shard_reader("train"), manifest.examples["train"]
    found: dict[int, list[Example]] = {}
    for row in np.linspace(0, rows - 1, min(rows, _SAMPLED_ROWS), dtype=np.int64).tolist():
        ids, labels = reader.example(row)
        if manifest.encoding.train_on == "all":
            places = _last_visible_place(ids, labels, tokenizer)
        else:
            is_trained = labels != IGNORED_LABEL
            places = np.flatnonzero(is_trained & ~np.r_[is_trained[1:], False]).tolist()
        for place in places:
            id_ = int(ids[place])
            # A row that fills --max-len may have been cut at any token.
            may_be_cut = place == manifest.max_len - 1
            if place and (id_ == eos or (id_ in added and not may_be_cut)):
                found.setdefault(id_, []).append((ids[: place + 1], labels[: place + 1]))
    ends: list[AnswerEnd] = []
    for id_ in sorted(found, key=lambda id_: -len(found[id_])):
        if not ends or id_ == eos or added[id_].special:
            shortest = sorted(found[id_], key=lambda example: len(example[0]))[:_EXAMPLES_KEPT]
            examples = [(ids.copy(), labels.copy()) for ids, labels in shortest]
            ends.append(AnswerEnd(id_, tokenizer.id_to_token(id_), id_ == eos, examples))
    return ends


def _last_visible_place(ids: Ints, labels: Ints, tokenizer: Tokenizer) -> list[int]:
    """The place of the row's last token but for white space, if that token is trained."""
    for place in range(len(ids))[::-1][: _MOST_TRAILING_TOKENS + 1]:
        if tokenizer.decode([int(ids[place])], skip_special_tokens=False).strip():
            return [place] if labels[place] != IGNORED_LABEL else []
    return []
