"""Tuning's learning rate rises over a tenth of the steps, however few they are."""

import pytest

from backbones import plain_bert
from holue.encoder.files import find_backbone
from holue.encoder.tuning import TrainingText, tune


@pytest.mark.parametrize("steps", [1, 10])
def test_tuning_takes_any_number_of_steps(tmp_path, monkeypatch, steps):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files = find_backbone(str(plain_bert(tmp_path / "model")))
    one_batch = [TrainingText(f"word {number}", [number % 2]) for number in range(8)]
    tune(files, one_batch, tmp_path / "tuned", "cpu", epochs=steps, seed=0)
    assert find_backbone(str(tmp_path / "tuned")).fingerprint != files.fingerprint
