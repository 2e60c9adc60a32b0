"""Take a collated batch apart into rows, and strip their padding.

A batch is what the trainer's collator made. A row is one example of it: one sequence, or the two of
a preference pair. In a padding-free batch, each packed sequence is a row. `pieces.py` pads rows
into tensors again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch

from dataprep.core.codes import IGNORED_LABEL
from dataprep.errors import DataprepError
from dataprep.training.limiting.trainers import TrainerFacts, trl_version

LABEL_KEYS = ("labels", "shift_labels")
# Keys that say where the sequences of a padding-free batch start. Each piece gets its own.
BOUNDARY_KEYS = ("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k", "seq_idx")
_MEDIA = ("pixel", "image", "video", "audio", "input_features", "input_values")


@dataclass(frozen=True)
class Sequence:
    # Each input that has a value for every token, as a vector on the CPU.
    tokens: dict[str, Any]
    # Where the sequence lay in its batch's tensors.
    line: int = 0
    column: int = 0

    def __len__(self) -> int:
        return len(self.tokens["input_ids"])


@dataclass(frozen=True)
class Row:
    sequences: tuple[Sequence, ...]
    # In seq2seq, the labels and the decoder's inputs.
    targets: dict[str, Any]
    # Inputs such as a class or a margin. An input has one item, or an item for each sequence.
    values: dict[str, Any]
    # The batch's place in its step, and the row's place in the batch.
    batch: int = 0
    place: int = 0

    @property
    def length(self) -> int:
        return max(len(sequence) for sequence in self.sequences)

    @property
    def target_length(self) -> int:
        return max((len(vector) for vector in self.targets.values()), default=0)

    @property
    def labels(self) -> Any:
        """The first sequence's label for each token, or None."""
        inputs = self.targets or self.sequences[0].tokens
        return inputs.get("shift_labels", inputs.get("labels"))


@dataclass(frozen=True)
class Layout:
    """How to make a batch of rows again. Batches with equal layouts can share a piece."""

    container: type
    keys: frozenset[str]
    # The inputs that belong to no row, such as `use_cache`.
    constants: dict[str, Any]
    is_packed: bool
    # Whether each label is predicted from the token before it.
    shifts_labels: bool
    # The next three depend on whether the batch happens to have padding.
    pads_left: bool = field(compare=False)
    pad_id: int = field(compare=False)
    device: Any = field(compare=False)


@dataclass(frozen=True)
class Batch:
    inputs: Mapping[str, Any]
    layout: Layout
    rows: list[Row]
    # The shape of `input_ids`, and the width of the labels in seq2seq.
    lines: int
    width: int
    target_width: int
    # Whether the rows have their padding still, so that none may be added either.
    keeps_padding: bool


def take_apart(
    inputs: Any, facts: TrainerFacts, keeps_padding: bool = False, number: int = 0
) -> Batch:
    """`number` is the batch's place in its step."""
    check_token_ids(inputs, facts)
    lines, width = inputs["input_ids"].shape
    per_token, per_target, per_row, constants = _sort_inputs(inputs, facts)
    is_packed = _is_packed(inputs)
    mask = per_token.get("attention_mask")
    pads_left = mask is not None and bool(mask[:, -1].all()) and not bool(mask[:, 0].all())
    if not is_packed and not _may_strip(per_token, facts):
        keeps_padding = True
    if "start_positions" in per_row:  # an answer's span is chosen among all places, padding too
        keeps_padding = True

    if is_packed:
        _check_packed(per_token, per_row, facts)
        spans = _packed_spans(per_token)
    elif keeps_padding or mask is None:
        spans = [(line, 0, width) for line in range(lines)]
    else:
        spans = _unpadded_spans(per_token, facts)
    sequences = [
        Sequence({key: tensor[line, start:end] for key, tensor in per_token.items()}, line, start)
        for line, start, end in spans
    ]
    target_width = max((tensor.shape[1] for tensor in per_target.values()), default=0)
    target_ends = [target_width] * lines
    if "labels" in per_target and not keeps_padding:
        target_ends = _extent(per_target["labels"] != IGNORED_LABEL)[1]

    # trl puts the chosen answers in the first half of a batch, and the rejected ones in the second.
    count = len(sequences) // facts.sequences
    rows = [
        Row(
            tuple(sequences[place::count]),
            {key: tensor[place, : target_ends[place]] for key, tensor in per_target.items()},
            {key: value[place::count] for key, value in per_row.items()},
            number,
            place,
        )
        for place in range(count)
    ]
    layout = Layout(
        type(inputs),
        frozenset(inputs),
        constants,
        is_packed,
        facts.is_causal,
        pads_left,
        pad_id_of(inputs, facts),
        inputs["input_ids"].device,
    )
    return Batch(inputs, layout, rows, lines, width, target_width, keeps_padding)


def check_token_ids(inputs: Any, facts: TrainerFacts) -> None:
    if not isinstance(inputs, Mapping):
        _refuse(f"a {type(inputs).__name__}, where limit knows only a dict of tensors")
    for key, value in inputs.items():
        if key.startswith(_MEDIA) and value is not None:
            _refuse(f'with "{key}", and a token budget says nothing of images or sound')
    ids: Any = inputs.get("input_ids")
    if ids is None and facts.kind == "dpo" and "prompt_input_ids" in inputs:
        raise DataprepError("limit needs the DPOTrainer of trl 1.0 or later. Upgrade trl.")
    # trl 1.8 logs a sum of logits that takes in the padding, which the pieces no longer have.
    if facts.kind == "kto" and (ids is None or trl_version() < (1, 9)):
        raise DataprepError("limit needs the KTOTrainer of trl 1.9 or later. Upgrade trl.")
    if not torch.is_tensor(ids) or ids.ndim != 2:
        _refuse('without "input_ids" of the shape (rows, length)')
    if len(ids) % facts.sequences:
        _refuse(f"of {len(ids)} sequences, which are not pairs of a chosen and a rejected answer")


def pad_id_of(inputs: Mapping[str, Any], facts: TrainerFacts) -> int:
    """The token that pads this batch, or that would if it had padding."""
    mask = inputs.get("attention_mask")
    if mask is not None and mask.shape == inputs["input_ids"].shape:
        ends = [0, -1]
        padding = inputs["input_ids"][:, ends][mask[:, ends] == 0]
        if len(padding):
            return int(padding[-1])
    return facts.pad_ids[0] if facts.pad_ids else 0


def _refuse(what: str) -> NoReturn:
    raise DataprepError(
        f"limit can't cut this trainer's batches: the collator makes a batch {what}. Take such "
        "inputs out of the batch if the model doesn't need them. Otherwise lower the batch size, "
        "and leave out limit."
    )


def _sort_inputs(inputs: Mapping[str, Any], facts: TrainerFacts) -> tuple[dict[str, Any], ...]:
    """The inputs with a value for each token, for each target token and for each row, and those
    with one value for the batch."""
    shape = inputs["input_ids"].shape
    row_counts = shape[0], shape[0] // facts.sequences
    per_token, per_target, per_row, constants = {}, {}, {}, {}
    for key, value in inputs.items():
        if key in BOUNDARY_KEYS and _is_packed(inputs):
            continue
        if value is None or isinstance(value, bool | int | float | str):
            constants[key] = value
        elif isinstance(value, list | tuple) and len(value) in row_counts:
            per_row[key] = list(value)
        elif not torch.is_tensor(value):
            _refuse(f'with "{key}", a {type(value).__name__} that limit doesn\'t know')
        elif value.ndim == 0 or value.ndim > 2 or len(value) not in row_counts:
            _refuse(f'with "{key}" of the shape {tuple(value.shape)}, which limit doesn\'t know')
        elif value.ndim == 1 or (key == "labels" and value.is_floating_point()):
            per_row[key] = value.cpu()
        elif facts.is_seq2seq and (key == "labels" or key.startswith("decoder_")):
            per_target[key] = value.cpu()
        elif value.shape == shape:
            per_token[key] = value.cpu()
        elif key == "labels" or value.shape[1] == 1:
            per_row[key] = value.cpu()
        else:
            _refuse(f'with "{key}" of the shape {tuple(value.shape)}, which limit doesn\'t know')
    return per_token, per_target, per_row, constants


def _may_strip(per_token: Mapping[str, Any], facts: TrainerFacts) -> bool:
    """Whether the model's view of a row can be the same with any amount of padding."""
    mask = per_token.get("attention_mask")
    if mask is None:
        return facts.is_causal  # its tokens never see the padding after them
    if bool(mask[:, 0].all()):
        return True
    return facts.has_relative_positions or "position_ids" in per_token


def _extent(is_set: Any) -> tuple[list[int], list[int]]:
    """For each line, the first column that is set, and the column after the last. A line with none
    gets the first column."""
    flags = is_set.to(torch.uint8)
    ends = flags.shape[1] - flags.flip(1).argmax(1)
    return flags.argmax(1).tolist(), torch.where(is_set.any(1), ends, 1).tolist()


def _unpadded_spans(per_token: Mapping[str, Any], facts: TrainerFacts) -> list[tuple[int, ...]]:
    """Each line's number, first column and end."""
    is_needed = per_token["attention_mask"] != 0
    for key in LABEL_KEYS:
        if key in per_token:
            is_needed |= per_token[key] != IGNORED_LABEL
    if facts.is_causal and "labels" in per_token:
        # After padding on the left, the first token is predicted from the last pad token.
        is_needed[:, :-1] |= per_token["labels"][:, 1:] != IGNORED_LABEL
    starts, ends = _extent(is_needed)
    return list(zip(range(len(starts)), starts, ends, strict=True))


def _is_packed(inputs: Mapping[str, Any]) -> bool:
    positions: Any = inputs.get("position_ids")
    if inputs.get("attention_mask") is not None or getattr(positions, "ndim", 0) != 2:
        return False
    return len(positions) == 1 or "cu_seq_lens_q" in inputs or bool((positions.diff() != 1).any())


def _sequence_starts(positions: Any) -> Any:
    """As transformers finds them: wherever a position doesn't follow the one before."""
    return positions.diff(prepend=positions[:, :1]) != 1


def _check_packed(per_token: Mapping[str, Any], per_row: Mapping[str, Any], facts: Any) -> None:
    if per_row or facts.sequences > 1 or facts.is_seq2seq:
        _refuse("of packed sequences with inputs that belong to whole rows")
    if "labels" in per_token and "shift_labels" not in per_token:
        is_trained = per_token["labels"] != IGNORED_LABEL
        if (is_trained & _sequence_starts(per_token["position_ids"]))[:, 1:].any():
            raise DataprepError(
                "The collator trains each packed sequence to predict the first token of the next, "
                "so limit can't part them. Set the label of each sequence's first token to -100."
            )


def _packed_spans(per_token: Mapping[str, Any]) -> list[tuple[int, ...]]:
    """Each sequence's line, first column and end. The padding at the end of a line looks like
    sequences with nothing to train, and is left out."""
    positions = per_token["position_ids"]
    spans: list[tuple[int, ...]] = []
    labels = per_token.get("shift_labels", per_token.get("labels"))
    trained_ends = [positions.shape[1]] * len(positions)
    if labels is not None:
        trained_ends = _extent(labels != IGNORED_LABEL)[1]
    for line, is_start in enumerate(_sequence_starts(positions)):
        starts = is_start.nonzero().flatten().tolist()
        for start, end in zip(starts, [*starts[1:], len(is_start)], strict=True):
            if start < trained_ends[line]:
                spans.append((line, start, end))
    return spans
