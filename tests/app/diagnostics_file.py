"""Reading a diagnostics zip as a stranger would."""

import json
import zipfile

PLANTED = {
    "family_name": "Quillfeather",
    "given_name": "Ysolde",
    "id": "MRN-77301",
    "birth_date": "1961-03-29",
}
FOLDER = "Quillfeather Ysolde MRN-77301"


def read_diagnostics(path, *also_secret):
    """The facts and the log, once it is sure that no planted detail is in any name or content."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    everything = (" ".join([*files, *files.values()]) + path.read_bytes().decode("latin-1")).lower()
    assert not [text for text in (*PLANTED.values(), *map(str, also_secret)) if text.lower() in everything]
    facts = json.loads(files.pop("diagnostics.json"))
    assert all(name.startswith("shareable.log") for name in files)
    return facts, "".join(files.values())
