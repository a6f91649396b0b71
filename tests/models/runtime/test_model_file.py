import numpy as np
import pytest

from uncomb.models import ModelError
from uncomb.models.runtime.model_file import ModelFile


@pytest.mark.parametrize(("old", "new"), [(np.float32(5).tobytes(), bytes(4)), (b"1.25", b"7.25")])
def test_a_changed_weight_or_record_is_refused(tmp_path, old, new):
    tensors = {"turned": np.arange(6, dtype=np.float32).reshape(2, 3).T, "count": np.array(3)}
    ModelFile("corenet", tensors, {"gain": (1.25, "é"), "levels": {1: None}}).save(path := tmp_path / "model")
    assert np.array_equal(ModelFile.load(path).tensors["turned"], tensors["turned"])
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(ModelError, match="damaged"):
        ModelFile.load(path)
