"""Checks against Debian's Orthanc. test_orthanc.py runs them where loopback is the only network."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, timedelta
from http.client import HTTPConnection
from io import BytesIO

import numpy as np
import pydicom
import pytest
from pydicom.uid import ExplicitVRLittleEndian

from tests.app.cli.running import uncomb
from tests.app.sample_case import make_case, order
from tests.app.small_clip import ORIGIN, frame_records, noise, write_clip
from tests.app.workflows.sharing.test_orthanc import ORTHANC, WORKLIST_PLUGIN
from tests.waiting import wait_until
from uncomb.app.cli.reporting import render_report
from uncomb.app.storage.archive.settings import ArchiveSettings
from uncomb.app.storage.case_contents import list_captures
from uncomb.app.storage.cases import Patient, list_clips
from uncomb.app.workflows.sharing.outbox import QueueWorker, queue_case, sending_status
from uncomb.app.workflows.sharing.worklist import fetch_worklist

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
DICOM_PORT, HTTP_PORT, TLS_PORT = 4242, 8042, 2762
ADDRESS = f"ORTHANC@127.0.0.1:{DICOM_PORT}"


@contextmanager
def running_orthanc(folder, **changes):
    assert is_loopback_only(), "Orthanc listens on every network: run test_orthanc.py instead"
    (folder / "worklists").mkdir()
    config = {
        "StorageDirectory": str(folder / "storage"),
        "DicomPort": DICOM_PORT,
        "HttpPort": HTTP_PORT,
        "DicomCheckCalledAet": True,
        "DefaultEncoding": "Utf8",
        "DicomAlwaysAllowFindWorklist": True,
        "Plugins": [str(WORKLIST_PLUGIN)],
        "Worklists": {"Enable": True, "Database": str(folder / "worklists")},
    }
    settings, log = folder / "orthanc.json", folder / "orthanc.log"
    settings.write_text(json.dumps(config | changes))
    with log.open("w") as output, subprocess.Popen([ORTHANC, settings], stderr=output) as server:
        try:
            wait_until(lambda: "Orthanc has started" in log.read_text() or server.poll() is not None, 60)
            assert server.poll() is None, log.read_text()
            yield folder
        finally:
            server.kill()


def is_loopback_only():
    links = json.loads(
        subprocess.run(["ip", "-j", "link", "show", "up"], capture_output=True, check=True).stdout
    )
    return [link["ifname"] for link in links if link] == ["lo"]


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    """It holds one megabyte, and so is full for any larger file."""
    with running_orthanc(tmp_path_factory.mktemp("orthanc"), MaximumStorageSize=1) as folder:
        yield folder


def get(path):
    connection = HTTPConnection("127.0.0.1", HTTP_PORT)
    try:
        connection.request("GET", path)
        return connection.getresponse().read()
    finally:
        connection.close()


def archived(patient_id):
    """Returns the patient's files as Orthanc holds them."""
    files = [
        pydicom.dcmread(BytesIO(get(f"/instances/{each}/file"))) for each in json.loads(get("/instances"))
    ]
    return [data for data in files if data.PatientID == patient_id]


def send(case):
    queue_case(case)
    return QueueWorker(render_report).send_due()


def export(clip, folder):
    return uncomb("export", clip, "--format", "dicom", "-o", folder, "--json").json["files"][0]


@contextmanager
def failing_link():
    """Yields an address that leads to Orthanc, and a list of how its next links are to fail.

    "midway" drops a link part of the way through a file, and "answer" once Orthanc has stored it.
    """
    failures, listener = [], socket.create_server(("127.0.0.1", 0))

    def relay(source, target, drops):
        with suppress(OSError):
            while (content := source.recv(1 << 16)) and not drops(content):
                target.sendall(content)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def connect(client, failure):
        with client, socket.create_connection(("127.0.0.1", DICOM_PORT)) as server:
            # 4 is the type of the messages that carry data, and Orthanc's first is its answer.
            back = server, client, lambda content: failure == "answer" and content[0] == 4
            answers = threading.Thread(target=relay, args=back)
            answers.start()
            relay(client, server, lambda content: failure == "midway" and len(content) > 5000)
            answers.join()

    def serve():
        with suppress(OSError):
            while True:
                connect(listener.accept()[0], failures.pop(0) if failures else "")

    threading.Thread(target=serve, daemon=True).start()
    with listener:
        yield f"ORTHANC@127.0.0.1:{listener.getsockname()[1]}", failures


def test_from_the_worklist_to_the_archive_with_accents(orthanc, tmp_path):
    today = date.today()
    orders = [
        order("Müller^Zoë", today, "ISO_IR 100", PatientID="W-1"),
        order(
            "Łęcka^Małgorzata", today, PatientID="W-2", AccessionNumber="ACC-2", StudyInstanceUID="1.2.3.5"
        ),
        order("Tomorrow^Not", today + timedelta(1)),
        order("Scanner^Other", today, modality="CT"),
    ]
    for number, each in enumerate(orders):
        each.file_meta = pydicom.FileMetaDataset()
        each.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        each.save_as(orthanc / "worklists" / f"{number}.wl")
    settings = ArchiveSettings(ADDRESS, ADDRESS)
    settings.save()
    found = fetch_worklist(settings).orders
    assert [each.details.patient.name for each in found] == ["Müller, Zoë", "Łęcka, Małgorzata"]
    case = make_case(tmp_path).with_details(found[1].details)
    case.save()
    assert (send(case), send(case)) == ("", "")
    files = archived("W-2")
    assert {(str(each.PatientName), each.AccessionNumber, each.StudyInstanceUID) for each in files} == {
        ("Łęcka^Małgorzata", "ACC-2", "1.2.3.5")
    }
    assert "Łęcka^Małgorzata" in [
        each["MainDicomTags"]["PatientName"] for each in json.loads(get("/patients?expand"))
    ]
    assert len(files) == sending_status(case).sent == 3
    assert next(each for each in files if each.Modality == "DOC").EncapsulatedDocument.startswith(b"%PDF")
    video = next(each for each in files if "NumberOfFrames" in each)
    exported = pydicom.dcmread(export(list_captures(case.folder).captures[0].folder, tmp_path))
    assert np.array_equal(video.pixel_array, exported.pixel_array)


@pytest.mark.parametrize(("failure", "held"), [("midway", 0), ("answer", 1)])
def test_a_dropped_link_loses_and_doubles_nothing(orthanc, tmp_path, failure, held):
    case = make_case(tmp_path, Patient("Dropped", id=failure), ["live"])
    with failing_link() as (address, failures):
        ArchiveSettings(address).save()
        failures.append(failure)
        assert "dropped" in send(case)
        assert (sending_status(case).sent, len(archived(failure))) == (0, held)
        assert send(case) == ""
    assert sending_status(case).sent == len(archived(failure)) == 2


def test_a_refused_class_is_told_and_the_rest_is_stored(orthanc, tmp_path):
    case = make_case(tmp_path, Patient("Refused", id="class"))
    first, _ = (export(clip, tmp_path / "out") for clip in list_clips(case.folder))
    data = pydicom.dcmread(first)
    data.SOPClassUID = data.file_meta.MediaStorageSOPClassUID = "2.25.1"
    data.save_as(first)
    for _ in range(2):
        ran = uncomb("send", tmp_path / "out", "--to", ADDRESS, "--json")
        assert (ran.code, len(archived("class"))) == (1, 1)
        assert "does not accept" in ran.json["failed"][first]


def test_what_a_full_archive_has_no_room_for_stays_queued(orthanc, tmp_path):
    case = make_case(tmp_path, Patient("Full", id="full"), [])
    origin = replace(ORIGIN, source="live", case=case.id)
    write_clip(case.folder / "large", frame_records(noise(2, (800, 800)), method="gaussian"), origin)
    ArchiveSettings(ADDRESS).save()
    assert "is full" in send(case)
    assert (sending_status(case).sent, sending_status(case).waiting, archived("full")) == (0, 2, [])


def test_tls_checks_both_ends(tmp_path):
    def certify(name):
        key, certificate = tmp_path / f"{name}.key", tmp_path / f"{name}.crt"
        command = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(
            [*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        return str(certificate), str(key)

    (server, server_key), (client, client_key) = certify("server"), certify("client")
    tls = {"DicomTlsEnabled": True, "DicomTlsCertificate": server, "DicomTlsPrivateKey": server_key}
    tls |= {"DicomTlsTrustedCertificates": client, "DicomPort": TLS_PORT, "HttpServerEnabled": False}
    path = export(list_clips(make_case(tmp_path).folder)[0], tmp_path)
    own, to = ("--cert", client, "--key", client_key), ("--to", f"ORTHANC@127.0.0.1:{TLS_PORT}")
    with running_orthanc(tmp_path, **tls):
        assert uncomb("send", "--test", *to, "--ca", server, *own).code == 0
        assert uncomb("send", path, *to, "--ca", server, *own).code == 0
        other_name = "--to", f"ORTHANC@localhost:{TLS_PORT}", "--ca", server, *own
        for wrong in (to, (*to, "--ca", client, *own), (*to, "--ca", server), other_name):
            ran = uncomb("send", "--test", *wrong)
            assert (ran.code, "No connection" in ran.err) == (1, True), ran.err
