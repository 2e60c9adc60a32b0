"""The ways in which users compute their own loss. Each should train as the plain loss does."""

import torch


def cross_entropy(outputs, labels, reduction):
    logits = outputs.logits[:, :-1].mT
    return torch.nn.functional.cross_entropy(logits, labels[:, 1:], reduction=reduction)


def mean_function(outputs, labels, num_items_in_batch=None):
    return cross_entropy(outputs, labels, "mean")


def sum_function(outputs, labels, num_items_in_batch):
    return cross_entropy(outputs, labels, "sum") / num_items_in_batch


class ModelsMean:
    def compute_loss(self, model, inputs, return_outputs=False, **ignored):
        outputs = model(**inputs)
        return (outputs.loss, outputs) if return_outputs else outputs.loss


class OwnMean:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        loss = mean_function(outputs, labels)
        return (loss, outputs) if return_outputs else loss


class SuperWithoutCount:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return super().compute_loss(model, inputs, return_outputs)


class OwnSum:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        loss = sum_function(outputs, labels, num_items_in_batch) * self.accelerator.num_processes
        return (loss, outputs) if return_outputs else loss


class SaysItIgnoresTheCount(OwnMean):
    """As transformers' documentation advises, in its older and its newer way."""

    loss_is_scaled_for_ga = False

    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.model_accepts_loss_kwargs = False


class DividesByTheAccumulation(OwnMean):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        if return_outputs:
            return super().compute_loss(model, inputs, return_outputs)
        return super().compute_loss(model, inputs) / self.args.gradient_accumulation_steps
