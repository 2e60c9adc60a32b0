"""Keep the metrics that trl logs beside the loss, such as entropy and reward accuracy.

trl's `compute_loss` appends one value of each metric for each call, and its `log` averages them. So
what the pieces append is set aside, and one value is made for each of the stock run's batches:

- Where trl computes its metrics from small outputs of the model, those are put back into the shape
  of the batch, and trl computes the metrics from them. That holds even for joined batches.
- Where they come from the full logits, or a subclass has a hand in them, the values of a batch's
  pieces are averaged, each by what it is a mean over. Batches must then stay apart.

trl has no public way to its metrics, so this file alone names two of its private attributes.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import torch
from accelerate.utils import send_to_device

from dataprep.training.limiting import isolation
from dataprep.training.limiting.batches import Batch, Row, Sequence
from dataprep.training.limiting.cutting import from_every_rank
from dataprep.training.limiting.loss_check import attended_tokens, predicted_tokens
from dataprep.training.limiting.pieces import Piece
from dataprep.training.limiting.predictions import restore
from dataprep.training.limiting.trainers import TrainerFacts, trl_version
from dataprep.training.trainer.patching import replaced

_METRICS, _TOKENS_SEEN = "_metrics", "_total_train_tokens"
# The batch's number, a metric's name, its value, and the value's weight.
_Value = tuple[int, str, float, float]


@dataclass
class Record:
    """The metrics and model outputs of one piece."""

    piece: Piece
    share: float
    # The values that the trainer appended to its metrics, by name.
    metrics: dict[str, list[float]] = field(default_factory=dict)
    # The outputs of each pass through the model or its reference. None for those with logits.
    outputs: list[dict[str, Any] | None] = field(default_factory=list)

    @property
    def can_be_replayed(self) -> bool:
        return bool(self.outputs) and self.outputs[0] is not None


class SideMetrics:
    def __init__(self, trainer: Any, facts: TrainerFacts) -> None:
        self._trainer, self._facts = trainer, facts
        metrics = getattr(trainer, _METRICS, None)
        self.exist = isinstance(metrics, dict) and {"train", "eval"} <= metrics.keys()
        self._record: Record | None = None

    @contextmanager
    def recording(self, model: Any, record: Record) -> Iterator[None]:
        """Around a piece's pass. Fills the record, and leaves the trainer's metrics as they are."""
        trainer = self._trainer
        with ExitStack() as stack:
            stack.enter_context(isolation.gathering_nothing(trainer))
            if not self.exist:
                yield
                return
            aside: dict[str, Any] = {"train": defaultdict(list), "eval": defaultdict(list)}
            tokens_seen = getattr(trainer, _TOKENS_SEEN, 0)
            stack.enter_context(replaced(trainer, **{_METRICS: aside, _TOKENS_SEEN: tokens_seen}))
            for module in self._models(model):
                stack.enter_context(module.register_forward_hook(self._keep_outputs))
            self._record = record
            try:
                yield
            finally:
                self._record = None
            record.metrics = aside["train"] | aside["eval"]

    def _models(self, model: Any) -> list[Any]:
        trainer = self._trainer
        if self._facts.kind == "plain" or not self._facts.has_library_loss:
            return []
        if getattr(trainer, "ref_model", None) is not None:
            return [model, trainer.ref_model]
        if hasattr(trainer, "ref_model") and model is not trainer.model:
            # With adapters the reference is the model itself, which trl calls past DDP's wrapper.
            return [trainer.model]
        return [model]

    @torch.compiler.disable
    def _keep_outputs(self, module: Any, args: Any, outputs: Any) -> None:
        if self._record is None:
            return
        kept = None
        if isinstance(outputs, Mapping) and self._facts.kind == "reward":
            kept = {"logits": outputs["logits"].detach()}
        elif isinstance(outputs, Mapping) and "log_probs" in outputs:
            kept = {key: value.detach() for key, value in outputs.items() if torch.is_tensor(value)}
        self._record.outputs.append(kept)

    def append(self, batches: list[Batch], records: list[Record], is_training: bool) -> None:
        """Give the trainer what these batches would have appended. All ranks must call this."""
        if not self.exist:
            return
        if records[0].can_be_replayed:
            for batch in batches:
                self._replay(batch, records)
        else:
            self._average(batches, records, is_training)

    def _replay(self, batch: Batch, records: list[Record]) -> None:
        trainer, number = self._trainer, batch.rows[0].batch
        own = [record for record in records if any(r.batch == number for r in record.piece.rows)]
        stand_in = _StandIn(trainer.model, self._outputs_of(batch, own or records[:1]))
        reference = {"ref_model": stand_in} if hasattr(trainer, "ref_model") else {}
        with torch.no_grad(), replaced(trainer, **reference):
            trainer.compute_loss(stand_in, send_to_device(dict(batch.inputs), trainer.args.device))

    def _outputs_of(self, batch: Batch, records: list[Record]) -> Iterator[SimpleNamespace]:
        """For each pass through the model, the outputs that the whole batch would have given."""
        pieces = [record.piece for record in records]
        for passes in zip(*(record.outputs for record in records), strict=True):
            whole = {}
            for name, like in (passes[0] or {}).items():
                tensors = [outputs[name] for outputs in passes if outputs]
                if like.ndim == 0:
                    whole[name] = torch.stack(tensors).mean()
                else:
                    outputs = list(zip(pieces, tensors, strict=True))
                    whole[name] = restore(outputs, batch, (None if name == "logits" else "source",))
            yield SimpleNamespace(**whole)

    def _average(self, batches: list[Batch], records: list[Record], is_training: bool) -> None:
        trainer = self._trainer
        values: list[_Value] = []
        for record in records:
            for name, appended in record.metrics.items():
                weight = self._weight(name, record)
                for value in appended:
                    values.append((record.piece.rows[0].batch, name, float(value), weight))
        if self._facts.kind in ("sft", "dpo") and trl_version() < (1, 3):
            # Older trl logs the mean of the ranks' entropies, however many tokens a rank has.
            values = _with_equal_ranks(values, "entropy")
        tokens = sum(_tokens_seen(batch) for batch in batches)
        by_batch: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for of_rank, tokens_of_rank in from_every_rank(trainer, (values, tokens)):
            for number, name, value, weight in of_rank:
                by_batch[number][name].append((value, weight))
            if is_training and hasattr(trainer, _TOKENS_SEEN):
                setattr(trainer, _TOKENS_SEEN, getattr(trainer, _TOKENS_SEEN) + tokens_of_rank)

        metrics = getattr(trainer, _METRICS)["train" if is_training else "eval"]
        for of_batch in by_batch.values():
            merged = {name: _merged(name, weighted) for name, weighted in of_batch.items()}
            if self._facts.kind == "kto" and {"rewards/chosen", "rewards/rejected"} <= set(merged):
                merged["rewards/margins"] = merged["rewards/chosen"] - merged["rewards/rejected"]
            for name, value in merged.items():
                if name == "num_tokens":  # a running total, and no mean
                    metrics[name] = [getattr(trainer, _TOKENS_SEEN, value)]
                else:
                    metrics[name].append(value)

    def _weight(self, name: str, record: Record) -> float:
        """How many rows or tokens a piece's value is a mean over."""
        rows, kind = record.piece.rows, self._facts.kind
        if kind == "sft" and name == "entropy" and trl_version() < (1, 3):
            return sum(map(attended_tokens, rows))  # the prompt counted too
        if kind == "sft" and name in ("entropy", "mean_token_accuracy"):
            return sum(map(predicted_tokens, rows))
        if kind not in ("dpo", "kto", "reward"):
            return record.share
        chosen, rejected = _chosen_and_rejected(rows)
        side = rejected if name.endswith("/rejected") else chosen
        if name == "entropy":
            return sum(map(_answer_tokens, chosen + rejected))
        if name == "mean_token_accuracy" or name.startswith("logits/"):
            return sum(map(_answer_tokens, side))
        return len(side) if name.endswith(("/chosen", "/rejected")) else len(rows)


def _with_equal_ranks(values: list[_Value], metric: str) -> list[_Value]:
    """For a mean of the ranks' means: this rank's weights add up to 1 in each batch."""
    totals: dict[int, float] = defaultdict(float)
    for number, name, _, weight in values:
        if name == metric:
            totals[number] += weight
    scaled = []
    for number, name, value, weight in values:
        if name == metric and weight:
            weight /= totals[number]
        scaled.append((number, name, value, weight))
    return scaled


def _tokens_seen(batch: Batch) -> int:
    """As trl counts them, which includes the padding of a packed batch."""
    if batch.layout.is_packed:
        return batch.lines * batch.width
    return sum(map(attended_tokens, batch.rows))


def _chosen_and_rejected(rows: list[Row]) -> tuple[list[Sequence], list[Sequence]]:
    chosen, rejected = [], []
    for row in rows:
        if len(row.sequences) == 2:
            chosen.append(row.sequences[0])
            rejected.append(row.sequences[1])
        elif row.values["label"][0]:
            chosen.append(row.sequences[0])
        else:
            rejected.append(row.sequences[0])
    return chosen, rejected


def _answer_tokens(sequence: Sequence) -> int:
    mask = sequence.tokens.get("completion_mask")
    return len(sequence) if mask is None else int(mask[1:].sum())


def _merged(name: str, weighted: list[tuple[float, float]]) -> float:
    values = [value for value, _ in weighted]
    if name == "min_reward":
        return min(values)
    if name == "max_reward":
        return max(values)
    total = sum(weight for _, weight in weighted)
    if not total:
        return values[0]
    return sum(value * weight for value, weight in weighted if weight) / total


class _StandIn:
    """A model that computes nothing, and gives the outputs that it has been handed."""

    def __init__(self, model: Any, outputs: Iterator[Any]) -> None:
        self._model, self._outputs = model, outputs

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return next(self._outputs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)
