"""The keys by which data says whether a message is to be trained."""

import re
from typing import Any

from dataprep.sources.mapping.cells import FALSE_WORDS, ZEROS, BadRow, is_blank, spelling, truth
from dataprep.support.aliases import Json
from dataprep.support.wording import quoted

# The keys of OpenAI, Axolotl, ms-swift, XTuner and LLaMA-Factory. False or 0 means "not trained".
_SWITCHES = ("train", "training", "trainable", "loss", "loss_mask", "loss_weight")
# Tools write these as 1 on every message, so only on an answer do they say anything.
_WEIGHTS = ("weight", "loss_scale")
# torchtune's key means the opposite.
_MASKED = "masked"
# Axolotl's keys for training some characters of a message.
_PARTIAL = ("train_detail", "training_detail", "message_field_training_detail")
_KEYS = {*_SWITCHES, *_WEIGHTS, _MASKED, *_PARTIAL}
_NUMBER_OR_LIST = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?|\[.*", re.S)
WHOLE_WEIGHTS = "Make it 0 or 1, or remove that key."


def is_false_label(value: Any) -> bool:
    """Whether a label marks a bad answer in any layout. A 0 or a "no" may name a class."""
    return spelling(value) in FALSE_WORDS


def is_bad_kto_label(value: Any) -> bool:
    return is_false_label(value) or spelling(value) in ZEROS


def is_partial_weight(value: Any) -> bool:
    """Whether a row's weight is a number other than 0 and 1, or a mask for parts of the row. Text
    such as "2 kg" is no weight for training."""
    if is_blank(value) or truth(value) is not None:
        return False
    return bool(_NUMBER_OR_LIST.fullmatch(str(value).strip()))


def is_full_weight(value: Any) -> bool:
    return truth(value) is not False and not is_partial_weight(value)


def _switch(item: Json, key: str) -> bool | None:
    if is_blank(item.get(key)):
        return None
    if (value := truth(item[key])) is None:
        if isinstance(item[key], list):
            shown = "a list"
        elif isinstance(item[key], int | float):
            shown = str(item[key])
        else:  # --redact finds a text that was cut short only in quotes
            shown = quoted([item[key]])
        raise BadRow(
            "partial-weight",
            f"{key} is {shown}, but a message is trained in full or not at all",
            WHOLE_WEIGHTS,
        )
    return value


def is_marked_untrained(answer: Json) -> bool:
    if _KEYS.isdisjoint(answer):
        return False
    if key := next((key for key in _PARTIAL if answer.get(key)), None):
        raise BadRow(
            "partial-weight",
            f"{key} names parts, but a message is trained in full or not at all",
            WHOLE_WEIGHTS,
        )
    switches = [_switch(answer, key) for key in (*_SWITCHES, *_WEIGHTS)]
    return False in switches or _switch(answer, _MASKED) is True


def check_untrained(message: Json, role: str) -> None:
    """Reject a message that is no answer, and asks to be trained."""
    if key := next((key for key in _SWITCHES if key in message and _switch(message, key)), None):
        raise BadRow(
            "trains-a-prompt",
            f"{key} asks to train a {role} message, and only answers are trained",
            "Remove that key, and add --train-on all.",
        )
