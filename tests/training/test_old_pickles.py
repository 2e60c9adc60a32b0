"""A model that was saved whole under dataprep 0.2 holds that release's hooks."""

import io

import torch

from dataprep.training import weighing
from tests import tiny


class TokenWeigher:
    """As much of the class of 0.2 as a pickle records: its name, its state and its two hooks."""

    def __init__(self, module):
        self.tally, self._shift = Tally(), True
        module.register_forward_pre_hook(self.before, with_kwargs=True)
        module.register_forward_hook(self.after)

    def before(self, module, args, inputs):
        raise NotImplementedError

    def after(self, module, args, outputs):
        raise NotImplementedError


class Tally:
    def __init__(self):
        self.latest = torch.tensor(7.0), torch.tensor(2)


def test_the_model_loads_and_computes_as_one_without_hooks(monkeypatch):
    model, ids, file = tiny.model("qwen2").eval(), torch.arange(8)[None], io.BytesIO()
    expected = model(input_ids=ids, labels=ids).loss
    vars(model)["dataprep_weigher"] = TokenWeigher(model)
    with monkeypatch.context() as patch:
        for old in (TokenWeigher, Tally):
            patch.setattr(old, "__module__", weighing.__name__)
            patch.setattr(weighing, old.__name__, old)
        torch.save(model, file)
    file.seek(0)
    loaded = torch.load(file, weights_only=False)
    assert type(loaded.dataprep_weigher) is weighing.TokenWeigher
    assert loaded(input_ids=ids, labels=ids).loss == expected
