"""A prepared folder, opened for training."""

from dataclasses import replace
from functools import cached_property
from inspect import signature
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal

from dataprep.errors import DataprepError, UsageError
from dataprep.options import BatchOptions, GateOptions, sort_keywords
from dataprep.planning.plan import Lengths, Plan, budget_for, check_packable
from dataprep.planning.schedule import ORDER_VERSION
from dataprep.store import ledger
from dataprep.store.files import fingerprint
from dataprep.store.manifest import TOKENIZER_FOLDER, Manifest
from dataprep.training import compatibility
from dataprep.training.collator import Collator, Padder
from dataprep.training.extras import require_torch
from dataprep.training.feed import BatchMaker, Feed
from dataprep.training.sampler import resolve_rank

if TYPE_CHECKING:
    import datasets

    from dataprep.reporting.report import Report
    from dataprep.training.dataloader import Loader


class Prepared:
    """Tokenized rows on disk. Get one from `dataprep.build` or `dataprep.load`.

    Where a method takes `**batching`, these are `max_tokens`, `batch_size`, `pad_to_multiple_of`,
    `pack`, `world_size` and `seed`. Those that were given to `build` are the defaults.

    Attributes:
        path: The folder.
    """

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self._manifest = path.absolute(), manifest
        self._latest_plan: tuple[BatchOptions, Plan] | None = None
        self._fit: tuple[BatchOptions, dict[str, Any]] | None = None

    def __repr__(self) -> str:
        examples = ", ".join(f"{n:,} {split}" for split, n in self._manifest.examples.items() if n)
        return f"<Prepared {self.path}: {examples}, by {self._manifest.tokenizer['name']}>"

    def dataset(self, split: str = "train") -> "datasets.Dataset":
        """A split as a memory-mapped dataset of `input_ids`, `labels` and `attention_mask`."""
        import datasets

        self._check_split(split)
        return datasets.Dataset.load_from_disk(str(self.path / split))

    def tokenizer(self) -> Any:
        """The tokenizer that made the rows, from the folder's own copy."""
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.path / TOKENIZER_FOLDER)

    def plan(self, **batching: Any) -> Plan:
        return self._plan(self._options(batching))

    def report(self, **options: Any) -> "Report":
        """The report under any batching options, and the gates `max_truncated`, `max_rejected`."""
        return self._report(options, is_audit=False)

    def collator(
        self,
        *,
        max_tokens: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: Literal["left", "right"] = "right",
        model: Any = None,
        tokenizer: Any = None,
    ) -> Collator:
        """Dynamic padding for rows of `dataset()` under any sampler. Only with `max_tokens` does
        it refuse a batch. A `model` or `tokenizer` is checked against the rows."""
        options = self._options({"pad_to_multiple_of": pad_to_multiple_of})
        self._check(model, tokenizer, replace(options, pack=False))
        padder = self._padder(options, model)
        return Collator(
            SimpleNamespace(pad_token_id=padder.pad_id),
            max_tokens=max_tokens,
            pad_to_multiple_of=padder.multiple,
            max_len=padder.max_len,
            max_target_len=padder.max_target_len,
            padding_side=padding_side,
            task=self._manifest.encoding["task"],
            decoder_start_id=padder.decoder_start_id,
        )

    def loader(
        self,
        split: str = "train",
        *,
        rank: int | None = None,
        world_size: int | None = None,
        accumulation: int = 1,
        worst_first: bool = True,
        model: Any = None,
        tokenizer: Any = None,
        **options: Any,
    ) -> "Loader":
        """A torch DataLoader that yields the plan's batches.

        Args:
            rank, world_size: Default to the launcher's.
            accumulation: Batches in an optimizer step, for `worst_first` and `Loader.steps`.
            worst_first: Open the run with the heaviest and the longest batches.
            model, tokenizer: Checked against the rows, if given.
            **options: Batching options, and DataLoader's own, such as `num_workers`.
        """
        torch = require_torch()
        from dataprep.training.dataloader import Loader

        self._check_split(split)
        if accumulation < 1:
            raise UsageError(f"accumulation is {accumulation}. Give a whole number of at least 1.")
        rank, world_size = resolve_rank(rank, world_size)
        passed_on = signature(torch.utils.data.DataLoader).parameters.keys() - vars(BatchOptions())
        batching = {name: options.pop(name) for name in options.keys() - passed_on}
        chosen = self._options({**batching, "world_size": world_size})
        self._check(model, tokenizer, chosen)
        return Loader(self._feed(split, chosen, model, accumulation, worst_first), rank, **options)

    def trainer_kwargs(
        self,
        model: Any,
        args: Any,
        *,
        worst_first: bool = True,
        tokenizer: Any = None,
        **batching: Any,
    ) -> dict[str, Any]:
        """Keywords that make `Trainer`, `Seq2SeqTrainer` or `SFTTrainer` serve the plan.

        Changes `args` in place where it would break the cap or the order, and warns of each
        change. The seed defaults to `args.data_seed`, and the world size is that of `args`.
        """
        require_torch()
        from dataprep.training import trainer

        if isinstance(model, str):
            raise UsageError("trainer_kwargs checks the model against the rows. Load it first.")
        if batching.setdefault("world_size", args.world_size) != args.world_size:
            raise UsageError(
                f"The launcher started {args.world_size} processes. Leave out world_size."
            )
        options = self._options({"seed": args.data_seed, **batching})
        self._check(model, tokenizer, options)
        splits, accumulation = self._manifest.splits, args.gradient_accumulation_steps
        feeds = {
            split: self._feed(split, options, model, accumulation, worst_first) for split in splits
        }
        trainer.adjust_arguments(args, has_validation="validation" in splits)
        return trainer.trainer_arguments(model, args, feeds)

    def _check_split(self, split: str) -> None:
        if split not in self._manifest.splits:
            raise DataprepError(
                f"{self.path} has no split {split!r}, only {' and '.join(self._manifest.splits)}. "
                "A validation split comes from --val-size."
            )

    def _options(self, batching: dict[str, Any]) -> BatchOptions:
        [given] = sort_keywords(batching, BatchOptions)
        options = BatchOptions(**{**self._manifest.batching, **given})
        if options.pack:
            check_packable(self._manifest.tokenizer["model_type"], self._manifest.is_seq2seq)
        return options

    @cached_property
    def _lengths(self) -> dict[str, Lengths]:
        manifest = self._manifest
        found = ledger.stored_lengths(manifest.ledger_parts(self.path), manifest.splits)
        return {s: (own[0], own[1] if manifest.is_seq2seq else None) for s, own in found.items()}

    def _plan(self, options: BatchOptions) -> Plan:
        if self._latest_plan is None or self._latest_plan[0] != options:
            encoding, self._latest_plan = self._manifest.encoding, None
            budget = budget_for(options, encoding["max_len"], encoding["max_target_len"])
            self._latest_plan = options, Plan(self._lengths, options, budget)
        return self._latest_plan[1]

    def _adopt_plan(self, other: "Prepared") -> None:
        """From the same rows, as they were planned before their folder was published."""
        self._lengths, self._latest_plan, self._fit = other._lengths, other._latest_plan, other._fit

    def _report(self, options: dict[str, Any], is_audit: bool) -> "Report":
        from dataprep.reporting.report import Report
        from dataprep.reporting.statistics import Statistics

        batching, gates = sort_keywords(options, BatchOptions, GateOptions)
        statistics = Statistics(
            self.path, self._manifest, self._options(batching), self._plan, self._lengths["train"]
        )
        # A verdict is of one plan, and says nothing of another.
        fit = self._fit[1] if self._fit and self._fit[0] == self._options(batching) else None
        return Report(statistics, GateOptions(**gates), is_audit, fit)

    def _check(self, model: Any, tokenizer: Any, options: BatchOptions) -> None:
        if model is not None:
            longest = self._plan(options).fixed_batch_bound
            for fault in compatibility.model_faults(self._manifest, longest, model):
                raise DataprepError(fault)
            if options.pack:
                compatibility.check_packing(model)
        compatibility.check_tokenizer(self._manifest, model, tokenizer)

    def _padder(self, options: BatchOptions, model: Any) -> Padder:
        facts, encoding = self._manifest.tokenizer, self._manifest.encoding
        start = facts["decoder_start_id"]
        if start is None and model is not None:
            start = getattr(compatibility.text_config(model), "decoder_start_token_id", None)
        pad_id = facts["pad_id"]
        if model is not None and pad_id >= compatibility.embedding_rows(model):
            pad_id = 0  # a pad token that was added to the tokenizer, and not to the model
        return Padder(
            pad_id=pad_id,
            multiple=options.pad_to_multiple_of,
            max_len=encoding["max_len"],
            max_target_len=encoding["max_target_len"],
            is_seq2seq=self._manifest.is_seq2seq,
            decoder_start_id=start,
        )

    def _feed(
        self, split: str, options: BatchOptions, model: Any, accumulation: int, worst_first: bool
    ) -> Feed:
        flatten = model is not None and compatibility.uses_flash_attention(model)
        reader = self._manifest.shard_reader(self.path, split)
        maker = BatchMaker(reader, self._padder(options, model), flatten)
        plan = self._plan(options)
        shards = [own for name, own in self._manifest.files.items() if name.endswith(".arrow")]
        chosen = replace(options, max_tokens=plan.max_tokens).changed()
        mark = fingerprint([ORDER_VERSION, shards, split, chosen, accumulation, worst_first])
        return Feed(plan._schedules[split], maker, options.seed, accumulation, worst_first, mark)
