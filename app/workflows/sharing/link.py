"""Talking to one DICOM server with pynetdicom: C-ECHO, C-STORE and the worklist's C-FIND."""

import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydicom import dcmread, uid
from pydicom.dataset import Dataset
from pydicom.filereader import read_file_meta_info
from pynetdicom import _config, evt, sop_class
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association

from uncomb.app.storage.archive.settings import ArchiveError, ArchiveSettings, DicomAddress

# pynetdicom would otherwise log each worklist's names, and parse a whole file in order to send it.
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
_config.LOG_HANDLER_LEVEL = "none"
_config.STORE_SEND_CHUNKED_DATASET = True

_CONNECT_TIMEOUT_S, _ANSWER_TIMEOUT_S = 10, 30
_SLOWEST_BYTES_PER_S = 500_000
"""The wait for an answer includes the transfer, so it grows with the file as on a link this slow."""
_MOST_ORDERS = 1000
_PENDING = (0xFF00, 0xFF01)
_OUT_OF_RESOURCES, _STORED_WITH_WARNING = range(0xA700, 0xA800), range(0xB000, 0xC000)


class ArchiveUnavailableError(ArchiveError):
    """A failure that may pass, such as a dropped link or a full archive."""


class DicomLink:
    """One server. Each call opens an association of its own, and blocks until it is closed."""

    def __init__(self, address: str, settings: ArchiveSettings) -> None:
        self.address, self._settings = DicomAddress.parse(address), settings
        self._socket: socket.socket | None = None

    def cut(self) -> None:
        """Ends the call that is under way, from another thread."""
        if connection := self._socket:
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def echo(self) -> None:
        """Raises ArchiveError unless the server answers a connection test."""
        with self._associate(sop_class.Verification, "connection tests") as association:  # type: ignore[attr-defined]
            self._require_success(association.send_c_echo())

    def store(self, path: Path, on_connected: Callable[[], object] = lambda: None) -> None:
        """Returns only once the server has said that it stored the DICOM file at `path`.

        `on_connected` is called just before the first byte of the file leaves.
        """
        meta = read_file_meta_info(path)
        kind, syntax = meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID
        # Every archive takes implicit VR, into which only this syntax can be turned without loss.
        syntaxes = [syntax, *[uid.ImplicitVRLittleEndian] * (syntax == uid.ExplicitVRLittleEndian)]
        with self._associate(kind, f"{kind.name} in {syntax.name}", syntaxes) as association:
            association.dimse_timeout = _ANSWER_TIMEOUT_S + path.stat().st_size / _SLOWEST_BYTES_PER_S
            is_as_stored = any(syntax in each.transfer_syntax for each in association.accepted_contexts)
            on_connected()
            self._require_success(association.send_c_store(path if is_as_stored else dcmread(path)))

    def find_orders(self, query: Dataset) -> list[Dataset]:
        """Returns all the worklist's answers to `query`, or raises ArchiveError: never only some."""
        answers: list[Dataset] = []
        kind = sop_class.ModalityWorklistInformationFind  # type: ignore[attr-defined]
        with self._associate(kind, "worklist queries") as association:
            for status, answer in association.send_c_find(query, kind):
                if status.get("Status") not in _PENDING:
                    self._require_success(status)
                elif answer is None:
                    raise ArchiveError(f"{self.address} sent an order that cannot be read: type the details.")
                elif len(answers) == _MOST_ORDERS:
                    raise ArchiveError(
                        f"The worklist has over {_MOST_ORDERS:,} orders today: set a modality."
                    )
                else:
                    answers.append(answer)
        return answers

    @contextmanager
    def _associate(
        self,
        kind: uid.UID,
        what: str,
        syntaxes: Sequence[uid.UID] = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian),
    ) -> Iterator[Association]:
        entity, address = ApplicationEntity(self._settings.title), self.address
        entity.connection_timeout, entity.network_timeout = _CONNECT_TIMEOUT_S, None
        entity.acse_timeout = entity.dimse_timeout = _ANSWER_TIMEOUT_S
        for syntax in syntaxes:
            entity.add_requested_context(kind, syntax)
        tls, self._socket = (self._tls(), address.host) if self._settings.tls else None, None
        try:
            association = entity.associate(
                address.host,
                address.port,
                ae_title=address.title,
                tls_args=tls,
                evt_handlers=[(evt.EVT_CONN_OPEN, self._watch_socket)],
            )
        except OSError:
            raise ArchiveUnavailableError(
                f"{address.host} was not found: check its name and the network."
            ) from None
        try:
            if not association.is_established:
                raise self._explain(association, what)
            yield association
        except BaseException as error:
            self.cut()
            association.abort()
            # pynetdicom raises this if the link dropped just before a request.
            if isinstance(error, RuntimeError):
                raise self._dropped() from None
            raise
        else:
            association.release()
        finally:
            if self._socket:
                self._socket.close()

    def _watch_socket(self, event: evt.Event) -> None:
        """pynetdicom would wait for ever on a server that has stopped reading."""
        if (transport := event.assoc.dul.socket) and transport.socket:
            self._socket = transport.socket
            self._socket.settimeout(_ANSWER_TIMEOUT_S)

    def _explain(self, association: Association, what: str) -> ArchiveError:
        if association.is_rejected:
            return ArchiveUnavailableError(
                f"{self.address} rejected the connection: check its AE title, and that it knows "
                f"{self._settings.title}."
            )
        if association.rejected_contexts:
            return ArchiveError(
                f"{self.address} does not accept {what}: ask its administrator to allow that."
            )
        tls = "the certificates" if self._settings.tls else "whether it needs TLS"
        return ArchiveUnavailableError(
            f"No connection to {self.address} could be made: check the address, the network and {tls}."
        )

    def _require_success(self, status: Dataset) -> None:
        code = status.get("Status")
        if code is None:
            raise self._dropped()
        if code in _OUT_OF_RESOURCES:
            raise ArchiveUnavailableError(
                f"{self.address} is full or overloaded (status {code:04X}): tell its administrator."
            )
        if code != 0 and code not in _STORED_WITH_WARNING:
            raise ArchiveError(f"{self.address} refused it (status {code:04X}): ask its administrator why.")

    def _dropped(self) -> ArchiveError:
        return ArchiveUnavailableError(f"The link to {self.address} dropped before it answered: try again.")

    def _tls(self) -> ssl.SSLContext:
        """Returns a context for TLS 1.2 or later, which checks the server's certificate and name."""
        settings = self._settings
        try:
            context = ssl.create_default_context(cafile=settings.authority or None)
            if settings.certificate:
                context.load_cert_chain(settings.certificate, settings.key or None, password="")
        except OSError:
            raise ArchiveUnavailableError(
                "A certificate or the key cannot be read: give PEM files, and a key with no password."
            ) from None
        return context
