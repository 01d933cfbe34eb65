import pytest

from graphsvd.bench import machine


@pytest.fixture(autouse=True)
def shorten_bandwidth_measurement(monkeypatch):
    monkeypatch.setattr(machine, "STREAM_BYTES", 2**20)
