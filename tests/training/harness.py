"""Run a stock trainer, and record what its model sees. As a script, it is one rank of two."""

import sys
import warnings

import torch
import transformers

import dataprep
from tests import tiny
from tests.training.oracle import BUDGET, examples_of, gradient


class Recorder(transformers.TrainerCallback):
    def __init__(self, model):
        self.batches, self.evaluated, self.gradients = [], [], []
        model.register_forward_pre_hook(self.see, with_kwargs=True)

    def see(self, module, arguments, batch):
        if batch.get("input_ids") is not None:
            (self.batches if module.training else self.evaluated).append(batch)

    def on_pre_optimizer_step(self, args, state, control, model, **others):
        self.gradients.append(gradient(model))


def make_trainer(data, model, name="Trainer", batching=None, **arguments):
    if name == "SFTTrainer":
        import trl

        classes, extra = (trl.SFTTrainer, trl.SFTConfig), {"processing_class": data.tokenizer()}
    else:
        names = name, name.replace("Trainer", "TrainingArguments")
        classes, extra = [getattr(transformers, class_name) for class_name in names], {}
    quiet = {"use_cpu": True, "bf16": False, "disable_tqdm": True, "save_strategy": "no"}
    args = classes[1]("run", **{**quiet, **arguments})
    with warnings.catch_warnings(action="ignore", category=dataprep.DataprepWarning):
        kwargs = data.trainer_kwargs(model, args, max_tokens=BUDGET, **batching or {})
    trainer = classes[0](model=model, args=args, **kwargs, **extra)
    recorder = Recorder(model.get_base_model() if hasattr(model, "peft_config") else model)
    trainer.add_callback(recorder)
    return trainer, recorder


def run_rank(kind, folder):
    data, model = dataprep.load(folder), tiny.model(kind)
    options = {"gradient_accumulation_steps": 2, "max_grad_norm": 0, "ddp_backend": "gloo"}
    name = "Trainer"
    if kind in tiny.SEQ2SEQ:
        name, options = (
            "Seq2SeqTrainer",
            {**options, "predict_with_generate": True, "generation_max_length": 4},
        )
    trainer, recorder = make_trainer(data, model, name, num_train_epochs=2, **options)
    trainer.train()
    seen = {
        "trainer": [examples_of(b) for b in recorder.batches],
        "trainer gradient": recorder.gradients[0],
    }
    seen["predicted labels"] = trainer.predict(trainer.eval_dataset).label_ids.tolist()

    loader = trainer.accelerator.prepare(data.loader(max_tokens=BUDGET, accumulation=2))
    model = torch.nn.parallel.DistributedDataParallel(tiny.model(kind))
    steps = list(loader.steps())
    for batch, weight in steps[0]:
        (model(**batch).loss * weight).backward()
    seen["loop"] = [examples_of(batch) for step in steps for batch, _ in step]
    seen["loop gradient"] = gradient(model)
    torch.save(seen, f"{kind}-{torch.distributed.get_rank()}.pt")


if __name__ == "__main__":
    for kind, folder in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        run_rank(kind, folder)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
