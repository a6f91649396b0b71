import numpy as np
import tifffile

from tests.app import small_rig
from tests.docs.pages import CHECKOUT, code_blocks
from uncomb import models
from uncomb.app.storage.images import write_tiff

PAGE = CHECKOUT / "docs" / "python.md"


def test_the_examples_run_in_order(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tissue = small_rig.tissue()
    images = {
        "flat": small_rig.fb_frame(small_rig.EMPTY),
        "fb": small_rig.fb_frame(tissue),
        "gt": small_rig.gt_frame(tissue),
        "scan": small_rig.gt_frame(tissue, level=0.3)[:64, :64],
        **{f"frames/{step}": small_rig.fb_frame(np.roll(tissue, 7 * step, 1)) for step in range(3)},
    }
    for name, image in images.items():
        write_tiff(tmp_path / f"{name}.tif", image)
    names = {}
    for block in code_blocks(PAGE, "python"):
        exec(block, names)
    assert tifffile.imread("restored.tif").shape == (3, *small_rig.SHAPE)
    assert len(names["result"].written) == 3
    assert names["registration"].misalignment().passes
    assert names["denoised"].shape == (64, 64)
    assert "256 x 100" in capsys.readouterr().out


def test_every_public_name_is_described():
    text = PAGE.read_text(encoding="utf-8")
    assert not [name for name in models.__all__ if f"`{name}`" not in text]
