import pytest

from keras_bpe.documents import batches
from tests.support.processes import ROOT


@pytest.fixture
def small_batches_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(batches, "BATCH_SIZE", 5)
