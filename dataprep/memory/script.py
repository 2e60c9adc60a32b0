"""Write a training script for a recipe that fits."""

import sys
from importlib import resources
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from dataprep.errors import UsageError
from dataprep.memory.estimate import Solution, gib
from dataprep.memory.recipe import Recipe
from dataprep.memory.verdict import CUDA_CONTEXT
from dataprep.options.declarations import DTYPE_NAMES, OPTIMIZERS
from dataprep.support.aliases import Json
from dataprep.support.hub import is_seq2seq
from dataprep.support.wording import shell_word

# The rows of an optimizer step, where neither the folder nor a flag gives them.
ROWS_PER_STEP = 16
# The first release of trl that is known to have the tiled head.
_TRL_WITH_FUSED_LOSS = 1, 20


class Run(NamedTuple):
    """The paths and settings of a training script that are no part of the recipe."""

    data: Path
    model: str
    out: str
    has_validation: bool
    batch_size: int
    accumulation: int
    # The keywords of `trainer_kwargs`, but for the budget.
    batching: Json


def check_writable(path: Path, model: str, recipe: Recipe) -> None:
    """Refuse a script that would not run as it is."""
    if path.suffix != ".py":
        raise UsageError(f"--script {path} is no Python file. End its name in .py.")
    if path.stem in ("dataprep", *sys.stdlib_module_names, *packages_distributions()):
        raise UsageError(
            f"A script named {path.name} would hide the module {path.stem} from Python. "
            "Give --script another name.",
            ways_out=[["--script", str(path.with_name("train_model.py"))]],
        )
    if Path(model).expanduser().is_file():
        raise UsageError(
            f"{model} is a config without weights, and a script must load a model. Give --model a "
            "Hub name or a model's folder."
        )
    if recipe.world_size > 1 and recipe.sharding not in ("ddp", "split"):
        raise UsageError(
            f"--script writes no --sharding {recipe.sharding}. Use ddp or split.",
            ways_out=[["--sharding", "ddp"], ["--sharding", "split"]],
        )
    if recipe.method == "full" and recipe.precision == "fp16":
        raise UsageError(
            "Weights in fp16 can't be trained: the optimizer's small numbers become zero. Keep "
            "them in fp32 under mixed precision, or train adapters.",
            ways_out=[["--precision", "fp32", "--autocast", "fp16"], ["--method", "lora"]],
        )


def check_loadable(config: Json, recipe: Recipe) -> None:
    """A checkpoint that is stored quantized loads so, whatever the script asks for."""
    stored = config.get("quantization_config")
    if stored and not (stored.get("load_in_4bit") and recipe.method == "qlora"):
        ways_out = [["--method", "qlora"]] if stored.get("load_in_4bit") else []
        raise UsageError(
            f"This model is stored quantized ({stored.get('quant_method')}). A script can train "
            "only bitsandbytes' 4-bit weights, with --method qlora, or an unquantized model.",
            ways_out=ways_out,
        )


def check_trainable(solution: Solution) -> None:
    """Only the trace says whether the output layer is trained."""
    recipe, head = solution.recipe, solution.assessment.timeline.trace.trained_head
    is_widened = recipe.autocast == "fp16" or (recipe.method == "qlora" and recipe.kbit_preparation)
    if head and recipe.precision == "fp16" and not is_widened:
        raise UsageError(
            f"{head} is trained beside the adapters, and weights in fp16 can't be: the optimizer's "
            "small numbers become zero. Add --autocast fp16, which keeps that layer in fp32.",
            ways_out=[["--autocast", "fp16"]],
        )


def text(solution: Solution, run: Run, config: Json) -> str:
    recipe, trace = solution.recipe, solution.assessment.timeline.trace
    if recipe.loss == "fused":
        trainer_class, arguments_class = "SFTTrainer", "SFTConfig"
        from_transformers = [trace.auto_class]
    else:
        prefix = "Seq2Seq" if is_seq2seq(config) else ""
        trainer_class, arguments_class = f"{prefix}Trainer", f"{prefix}TrainingArguments"
        from_transformers = [trace.auto_class, trainer_class, arguments_class]
    if recipe.method == "qlora":
        from_transformers.insert(1, "BitsAndBytesConfig")
    is_local = Path(run.model).expanduser().is_dir()
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["literal"] = _literal
    template = resources.files(__package__).joinpath("script.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        recipe=recipe,
        trace=trace,
        needed=gib(solution.assessment.peaks.allocated),
        usable=gib(recipe.card.capacity - CUDA_CONTEXT),
        from_transformers=from_transformers,
        trainer_class=trainer_class,
        arguments_class=arguments_class,
        data=str(run.data.resolve()),
        model=str(Path(run.model).expanduser().resolve()) if is_local else run.model,
        out=run.out,
        dtype=_first_key_of(DTYPE_NAMES, recipe.precision),
        arguments=_arguments(recipe, run),
        adapters=_adapters(solution, config),
        batching={"max_tokens": solution.max_tokens, **run.batching},
    )


def _literal(value: Any) -> str:
    """Python's own spelling, so that a path or a name stays text whatever it holds."""
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    spelled = repr(value)
    if isinstance(value, str) and '"' not in value and spelled.startswith("'"):
        return f'"{spelled[1:-1]}"'
    return spelled


def _first_key_of(spellings: dict[str, str], name: str) -> str:
    return next(spelling for spelling, ours in spellings.items() if ours == name)


def _arguments(recipe: Recipe, run: Run) -> Json:
    arguments: Json = {
        "num_train_epochs": 1,
        "learning_rate": 2e-5 if recipe.method == "full" else 2e-4,
        "warmup_steps": 0.03,
        "per_device_train_batch_size": run.batch_size,
        "gradient_accumulation_steps": run.accumulation,
        "optim": _first_key_of(OPTIMIZERS, recipe.optimizer),
        "bf16": recipe.autocast == "bf16",
        "fp16": recipe.autocast == "fp16",
        "gradient_checkpointing": recipe.gradient_checkpointing,
    }
    if recipe.loss == "liger":
        arguments["use_liger_kernel"] = True
    if run.has_validation:
        arguments["eval_strategy"] = "epoch"
    return arguments | {"logging_steps": 10, "save_total_limit": 1}


def _adapters(solution: Solution, config: Json) -> Json:
    recipe, trace = solution.recipe, solution.assessment.timeline.trace
    adapters: Json = {
        "task_type": "SEQ_2_SEQ_LM" if is_seq2seq(config) else "CAUSAL_LM",
        "r": recipe.lora_rank,
        "lora_alpha": 2 * recipe.lora_rank,
        "lora_dropout": recipe.lora_dropout,
    }
    if trace.lora_targets == "all-linear":
        adapters["target_modules"] = "all-linear"
    elif trace.lora_targets:
        adapters["target_modules"] = [name.strip() for name in trace.lora_targets.split(",")]
    if trace.trained_head:
        adapters["modules_to_save"] = [trace.trained_head]
    return adapters


def commands(path: Path, recipe: Recipe) -> list[str]:
    """The commands that install what the script needs and this Python lacks, and that run it."""
    lacking = []
    needs_bitsandbytes = recipe.optimizer.startswith("paged") or recipe.optimizer == "adamw-8bit"
    if (needs_bitsandbytes or recipe.method == "qlora") and not _release("bitsandbytes"):
        lacking.append("bitsandbytes")
    if recipe.loss == "fused" and _release("trl") < _TRL_WITH_FUSED_LOSS:
        lacking.append("trl>={}.{}".format(*_TRL_WITH_FUSED_LOSS))
    if recipe.loss == "liger" and not _release("liger-kernel"):
        lacking.append("liger-kernel")
    if recipe.attention == "flash_attention_2" and not _release("flash-attn"):
        lacking.append("flash-attn")
    launcher = "python"
    if recipe.sharding == "ddp":
        launcher = f"torchrun --nproc-per-node {recipe.world_size}"
    run = f"{launcher} {shell_word(str(path))}"
    return [f"pip install {' '.join(map(shell_word, lacking))}", run] if lacking else [run]


def _release(distribution: str) -> tuple[int, ...]:
    """Empty if it isn't installed."""
    try:
        return tuple(int(part) for part in version(distribution).split(".")[:2])
    except PackageNotFoundError:
        return ()
