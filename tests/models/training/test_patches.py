import numpy as np
import pytest
import torch

from uncomb.models.errors import ModelError
from uncomb.models.training.bundle.paper_adapter import PaperAdapter
from uncomb.models.training.bundle.patches import Epochs, LayerStack, PatchCache, find_windows
from uncomb.models.training.bundle.presets import Recipe


def numbered(index):
    """Sheets of different sizes, whose pixels hold their sheet, row and column."""
    rows, columns = np.indices((8, 8 + 2 * (index % 2)))
    layers = np.dstack([np.full_like(rows, index), rows, columns]).astype(np.float16)
    return [LayerStack(layers, np.ones(rows.shape, bool), index / 4, 1, index)]


def epochs(pixels):
    return Epochs(
        PatchCache(3, pixels, 4, 2, "cpu"), lambda chosen: map(numbered, chosen), 10, batch=5, seed=0
    )


def test_the_papers_79_regions_give_480636_patches_and_50_plus_50_epochs():
    windows = find_windows(np.ones((800, 800), bool), PaperAdapter.window, PaperAdapter.stride)
    assert 79 * 4 * len(windows) == 480_636
    recipe = Recipe("garnn", "paper")
    content, adversarial = recipe.stages(epoch_steps=3755)
    assert (recipe.batch(on_cpu=True), content.steps, adversarial.steps) == (128, 187_750, 187_750)
    assert (content.adversarial, adversarial.adversarial) == (0, pytest.approx(9.4e-5, rel=0.01))


@pytest.mark.parametrize("pixels", [1000, 170], ids=["all at once", "two pairs at a time"])
def test_an_epoch_deals_every_window_however_small_the_cache(pixels):
    dealer, seen = epochs(pixels), set()
    for step in range(dealer.steps):
        patches = dealer.cache.cut(dealer.batch(step))
        stack, rows, columns = patches.layers.unbind(1)
        assert (rows.diff(dim=1) == 1).all()
        assert (columns.diff(dim=2) == 1).all()
        assert torch.equal(patches.label, stack[:, 0, 0].long())
        assert torch.equal(patches.unit, patches.label / 4)
        seen |= {tuple(corner) for corner in patches.layers[..., 0, 0].tolist()}
    assert len(seen) == dealer.windows == 5 * 9 + 5 * 12


def test_a_batch_depends_only_on_its_step():
    def cut(dealer, step):
        return dealer.cache.cut(dealer.batch(step)).layers

    running = epochs(170)
    in_order = [cut(running, step) for step in range(running.steps + 3)]
    assert torch.equal(cut(epochs(170), running.steps + 2), in_order[-1])
    assert not torch.equal(in_order[0], in_order[running.steps])


@pytest.mark.parametrize(
    "wrong",
    [
        {"method": "kriging"},
        {"minutes": 0},
        {"minutes": float("nan")},
        {"steps": -1},
        {"seed": -1},
        {"beta": 0},
    ],
)
def test_a_senseless_recipe_is_refused(wrong):
    with pytest.raises(ModelError, match=str(*wrong.values())):
        Recipe(**wrong)
