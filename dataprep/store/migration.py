"""Read a folder of an older format as one of today's. Its files stay as they are.

Format 1 was written with fewer fields at first, and its ledger has a reason only as a sentence.
"""

import re

from dataprep.core.reasons import MEND, Reason, alarm
from dataprep.support.aliases import Json
from dataprep.support.wording import shell_word

# The columns of text that a ledger of format 1 may lack.
LATER_COLUMNS = ("reason_code", "remedy", "changes")
# The first pattern that a sentence of format 1 holds gives its remedy, with the group for `{}`.
_REMEDIES = {
    r'unknown role "(.*)"': "Add --role {}=assistant, or =user, =system, =tool or =skip.",
    r"^(history|context)": "Mend it, or add --ignore-column {}.",
    r'a preference pair, whose better answer is "(.*)"': "Add --response-column {}.",
    r'^"(.*)" is false': "If that column means something else, add --ignore-column {}.",
    r'^(?:the column|marked as private by) "(.*)"': "To keep such rows, add --ignore-column {}.",
    r"^of another split: .* says (.*)": "To read that split, add --dataset-split {}.",
    r"is not text": "dataprep trains on text alone. Take that part out, or leave these rows.",
    r"^invalid text": "Name the file's encoding with --encoding, or mend these rows.",
    r"^larger than": "Raise --max-row-mib.",
    r"where the table has": "Quote the cells that hold the delimiter, or check --delimiter.",
    r"^a quote is never": "Close the quote or, if quotes are only text here, add --quoting none.",
    r"^the header again": "Nothing is lost: joined exports repeat it.",
    r"^empty .* after --clean": "It held nothing else. Clean less, or leave these rows.",
    r"^empty answer": "Fill them in, or name the right column with --response-column.",
    r"^empty prompt": "Fill them in, or name the right column with --prompt-column.",
    r"^empty ": "Fill that in, or delete it.",
    r"^no (user|assistant) message": "If another speaker is meant, add --role NAME={}.",
    r"^tools": "Mend them, or add --tools-column none.",
    r"^invalid JSON|^not a JSON object": "Mend these records in the input.",
    r"in full or not at all": "Make it 0 or 1, or remove that key.",
    r"asks to train a": "Remove that key, and add --train-on all.",
    r"--order-column": "Fill it in, or leave out --order-column.",
    r"^over the length limit": "Raise --max-len, or use --overflow trim.",
    r"no room for": "Raise --max-len.",
    r"^left out by --where: ": "If that is wrong, mend those cells, or compare them as text.",
    r"^an exact duplicate": "--dedupe asks for that.",
    r"^a near-duplicate": "A higher --similarity keeps more.",
    r"--where|--exclude|--sample|^a copy of a validation row|^beyond its source": "",
    r"marks the last answer": "Leave out --train-on last to train the other answers.",
    r"^nothing to learn": "If that is wrong, change the weights, or add --ignore-column for them.",
    r"^the chat template": "Use a model whose template takes such rows, or --chat-template.",
    r"^seq2seq": "Use a causal model for these rows.",
    r"^the tokenizer leaves nothing": "Use a model whose tokenizer knows this text.",
}


def upgraded_manifest(stored: Json) -> Json:
    """With every field of today's format. `format` stays, since it also describes the ledger."""
    if stored["format"] != 1:
        return stored
    only_source = {
        **{"name": "", "inputs": [one["name"] for one in stored["inputs"]], "val_file": []},
        **{"reading": stored["reading"], "asked_share": None},
        **{"rows": 0, "trained_tokens": 0, "repeats": 1.0},
    }
    manifest = {
        **{"sources": [only_source], "steps": [], "sightings": [], "slow_rows": {}},
        **{"config": None, "flags": [], "added_by_flags": {}},
        **{"curated_out": 0, "lost_tokens": 0, "unknown_share": 0.0},
        **stored,
        "inputs": [{"source": None, "is_validation": False, **one} for one in stored["inputs"]],
    }
    if "pack" in manifest["batching"]:  # any value that Python takes for true turned packing on
        manifest["batching"] = manifest["batching"] | {"pack": bool(manifest["batching"]["pack"])}
    rows, sentences = manifest["rows"], manifest.get("commonest_reasons", {})
    reasons = {outcome: Reason("", text, _remedy(text)) for outcome, text in sentences.items()}
    alarms = alarm("rejected", rows["rejected"], rows["read"], reasons.get("rejected"))
    if "dropped" in reasons and reasons["dropped"].text != "over the length limit":
        unusable = rows["dropped"] - manifest["curated_out"]
        alarms += alarm("dropped", unusable, rows["read"], reasons["dropped"])
    return manifest | {"warnings": [*manifest["warnings"], *alarms]}


def upgraded_ledger_row(row: Json) -> Json:
    """A row of the ledger, in which the `LATER_COLUMNS` are null if the folder lacks them."""
    if row["reason"] is None or row["reason_code"] is not None:
        return row
    return row | {"remedy": _remedy(row["reason"])}


def _remedy(sentence: str) -> str:
    for pattern, remedy in _REMEDIES.items():
        if found := re.search(pattern, sentence):
            return remedy.format(*map(shell_word, found.groups()))
    return MEND
