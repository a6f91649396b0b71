"""The sample key is all zeros. A study's pseudonyms must come out the same in every later release."""

import shutil
from dataclasses import replace
from pathlib import Path

from uncomb.app.storage.archive.queue import read_queue, read_receipts
from uncomb.app.storage.archive.settings import read_archive_settings
from uncomb.app.storage.cases import read_case
from uncomb.app.storage.clip.reader import read_header
from uncomb.app.storage.exports.deidentification import Deidentifier


def test_the_settings_queue_receipts_and_key(v1, private_home):
    shutil.copytree(Path(__file__).parent / "v2/sharing", private_home, dirs_exist_ok=True)
    case, settings = read_case(v1 / "case"), read_archive_settings()
    (item,), (receipt,) = read_queue(case), read_receipts(replace(case, folder=private_home))
    assert settings.archive == item.archive == receipt.archive == "ORTHANC@127.0.0.1:4242"
    assert (settings.tls, item.is_queued, item.capture, receipt.is_confirmed) == (True, True, None, True)
    stand_in = Deidentifier.of(case)
    assert stand_in.name_for(case.id) == "deidentified-SGSTUY3RQKZ5-95d16a36"
    shifted = stand_in.case(case, read_header(v1 / "case/clip")).opened
    assert shifted.isoformat() == "2020-04-13T05:56:36.212716+00:00"
