from datetime import date

import pytest

from tests.app.sample_case import make_case, mock_archive, order
from uncomb.app.storage.archive.settings import ArchiveSettings, read_archive_settings
from uncomb.app.ui.widgets.worklist import WorklistPicker
from uncomb.app.ui.workspaces.review.archive_form import ArchiveForm
from uncomb.app.ui.workspaces.review.case_sharing import CaseSharing
from uncomb.app.workflows.sharing.outbox import queue_case, sending_status

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def test_a_queue_from_before_the_start_is_sent_with_no_page_open(open_window, tmp_path):
    case = make_case(tmp_path, sources=["live"])
    with mock_archive() as archive:
        ArchiveSettings(archive.address).save()
        queue_case(case)
        open_window(None).wait(lambda: sending_status(case).sent == 2)
    assert archive.received[1].EncapsulatedDocument.startswith(b"%PDF")
