from uncomb.models.restoration.corenet.shape import is_corenet
from uncomb.models.runtime.model_file import ModelFile, shipped_path
from uncomb.models.training.shipped_corenet import train_shipped
from uncomb.models.training.slides import list_fluorescence, list_tiles


def test_no_slide_is_in_two_splits_and_the_tonsil_is_in_none(shared_data):
    tiles = [list_tiles(shared_data / "histology", split) for split in ("train", "validation", "test")]
    slides = [{tile.path.name[:2] for tile in split if tile.collection == "tnbc"} for split in tiles]
    assert all(slides)
    assert sum(map(len, slides)) == len(set.union(*slides)) == 11
    assert not [tile for split in tiles for tile in split if "tonsil" in tile.path.name]


def test_the_recipe_writes_a_credited_model(shared_data, tmp_path):
    train_shipped(
        shared_data,
        tmp_path / "net.safetensors",
        steps=2,
        bundles=1,
        batch=4,
        tuning_steps=2,
        tuning_bundles=1,
    )
    model = ModelFile.load(tmp_path / "net.safetensors")
    assert is_corenet(model.tensors)
    assert "Naylor" in model.record["data"]["credit"]
    assert "Caicedo" in ModelFile.load(shipped_path("corenet")).record["data"]["credit"]


def test_no_folder_of_fluorescence_is_in_two_splits(shared_data):
    splits = (
        list_fluorescence(shared_data / "fluorescence", name) for name in ("train", "validation", "test")
    )
    folders = [{tile.path.parent for tile in split} for split in splits]
    assert all(folders)
    assert sum(map(len, folders)) == len(set.union(*folders))
