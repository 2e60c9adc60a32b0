import pytest


@pytest.fixture(autouse=True)
def _without_telemetry(monkeypatch):
    """trl reports each trainer that is made."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
