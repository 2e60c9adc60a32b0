"""Run a stock trainer, and record what its model sees."""

import warnings

import transformers

import dataprep
from tests.training.oracle import BUDGET, gradient

# What `weights_after_random_batches` does.
RATE = 0.1
PLAIN_SGD = {"optim": "sgd", "learning_rate": RATE, "max_grad_norm": 0}

FILL = {"rows_per_step": "fill"}
QUIET = {"use_cpu": True, "bf16": False, "disable_tqdm": True, "save_strategy": "no"}
QUIET |= {"dataloader_pin_memory": False}


def arguments(kind=transformers.TrainingArguments, **values):
    return kind("run", **{**QUIET, **values})


class Recorder(transformers.TrainerCallback):
    def __init__(self, model):
        self.batches, self.evaluated, self.gradients = [], [], []
        model.register_forward_pre_hook(self.see, with_kwargs=True)

    def see(self, module, arguments, batch):
        if batch.get("input_ids") is not None:
            (self.batches if module.training else self.evaluated).append(batch)

    def on_pre_optimizer_step(self, args, state, control, model, **others):
        self.gradients.append(gradient(model))


def make_trainer(
    data, model, name="Trainer", batching=None, keywords=None, mixin=None, **arguments
):
    """`batching` goes to `trainer_kwargs`, `keywords` to the trainer, and the rest to its args.
    `mixin` has methods that override the trainer's."""
    if name == "SFTTrainer":
        import trl

        classes, extra = (trl.SFTTrainer, trl.SFTConfig), {"processing_class": data.tokenizer()}
        arguments = {"gradient_checkpointing": False, **arguments}
    else:
        names = name, name.replace("Trainer", "TrainingArguments")
        classes, extra = [getattr(transformers, class_name) for class_name in names], {}
    args = classes[1]("run", **{**QUIET, "data_seed": 0, **arguments})
    with warnings.catch_warnings(action="ignore", category=dataprep.DataprepWarning):
        kwargs = data.trainer_kwargs(model, args, **{"max_tokens": BUDGET, **(batching or {})})
    recorder = Recorder(model)
    extra |= {"callbacks": [recorder], **(keywords or {})}
    kind = classes[0] if mixin is None else type("Custom", (mixin, classes[0]), {})
    return kind(model=model, args=args, **kwargs | extra), recorder


def first_step(data, model, name, batching=None, keywords=None, **arguments):
    """The trainer after one step of four batches, the step's rows, and its gradient."""
    arguments |= {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4}
    arguments |= {"max_steps": 1, "max_grad_norm": 0}
    trainer, recorder = make_trainer(data, model, name, batching, keywords, **arguments)
    trainer.train()
    batches = [
        trainer.train_dataset.batch(index)
        for index in range(trainer.args.gradient_accumulation_steps)
    ]
    rows = [row for batch in batches if not batch.is_filler for row in batch.examples]
    return trainer, rows, recorder.gradients[0]
