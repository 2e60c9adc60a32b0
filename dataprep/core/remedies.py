"""What helps against each reason for rejecting or dropping a row."""

import re

from dataprep.core import reasons
from dataprep.support.wording import percent, shell_word

_ALARMING_SHARE = 0.05
# The first pattern that a reason holds gives its remedy, with `{}` for the pattern's group.
_REMEDIES = {
    r'unknown role "(.*)"': "Add --role {}=assistant, or =user, =system, =tool or =skip.",
    r"^(history|context)": "Mend it, or add --ignore-column {}.",
    r'a preference pair, whose better answer is "(.*)"': "Add --response-column {}.",
    r'^"(.*)" is false': "If that column means something else, add --ignore-column {}.",
    r"built-in tool": "Write it as a function with a schema and calls, or leave these rows.",
    r"is marked private": "Mark both or neither, or add --ignore-column for that key.",
    r"^an item has the type": "Take that item out, or leave these rows.",
    r"which dataprep can't read": "Write them as tool_calls, tool messages and a tools column.",
    r'^the column "(.*)" holds': "To train on the text alone, add --ignore-column {}.",
    r'^the column "(.*)" has a weight': "To train all rows alike, add --ignore-column {}.",
    f'^{reasons.PRIVATE} by "(.*)"': "To train on such rows, add --ignore-column {}.",
    f"^{reasons.OTHER_SPLIT}: .* says (.*)": "To read that split, add --dataset-split {}.",
    f"^{reasons.MERGED_ROWS}": "Delete that quote. If the cell is meant so, add --quoting csv.",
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
    f"^(?:{'|'.join(reasons.ASKED_FOR)})": "",
    r"marks the last answer": "Leave out --train-on last to train the other answers.",
    r"^nothing to learn": "If that is wrong, change the weights, or add --ignore-column for them.",
    r"^the chat template": "Use a model whose template takes such rows, or --chat-template.",
    r"^seq2seq": "Use a causal model for these rows.",
    r"^the tokenizer leaves nothing": "Use a model whose tokenizer knows this text.",
}
_WHOLE_REMEDY = re.compile(r"[Aa]dd (--[a-z-]+) (\{\}|csv|none)\.$")
# Reasons that a flag asks for, however many rows have them.
_ASKED_FOR = (*reasons.ASKED_FOR, "over the length limit")


def remedy(reason: str) -> str:
    for pattern, advice in _REMEDIES.items():
        if found := re.search(pattern, reason):
            return advice.format(*map(shell_word, found.groups()))
    return "Mend these rows in the input."


def ways_out(reason: str) -> list[list[str]]:
    """The flag that a remedy ends in, where that flag alone makes such rows usable."""
    for pattern, advice in _REMEDIES.items():
        if found := re.search(pattern, reason):
            flag = _WHOLE_REMEDY.search(advice)
            return [[flag[1], flag[2].format(*found.groups())]] if flag else []
    return []


def without_hint(reason: str) -> str:
    """A reason without the flag that it names for those who see no remedy beside it."""
    return re.sub(r": (map it with|raise) --[^\"]*$", "", reason)


def with_remedy(reason: str) -> str:
    return f"{without_hint(reason)}. {remedy(reason)}".rstrip()


def alarm(outcome: str, count: int, read: int, reason: str | None) -> list[str]:
    """A warning, if so many rows were set aside that the user can hardly have meant it."""
    if count <= read * _ALARMING_SHARE or (reason or "").startswith(_ASKED_FOR):
        return []
    why = f"The commonest reason: {with_remedy(reason)}" if reason else "The report says why."
    return [
        f"{percent(count / read)} OF THE ROWS WERE {outcome.upper()} ({count:,} of {read:,}). {why}"
    ]
