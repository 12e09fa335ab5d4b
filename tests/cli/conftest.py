import json

import pytest

from helpers import CUPOLA


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    """Gives the commands a simulated machine of their own, even beside a real GPU."""
    folder = CUPOLA.resolve().parent.parent / "lib/cupola-sim"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    monkeypatch.setenv("CUPOLA_SIM_STATE", str(tmp_path / "state"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def write(*devices, **rest):
        (tmp_path / "scenario.json").write_text(json.dumps({"devices": devices} | rest))
        monkeypatch.setenv("CUPOLA_SIM_SCENARIO", str(tmp_path / "scenario.json"))

    return write
