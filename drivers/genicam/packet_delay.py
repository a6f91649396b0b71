"""A bandwidth limit for GigE cameras that have none, made from the pause between their packets."""

from uncomb.drivers.camera import Limits
from uncomb.drivers.genicam.link import Link

_GIGABIT_MBIT_S = 1000


class PacketDelay:
    """Converts between a bandwidth in MB/s and the feature GevSCPD, at the camera's present packet size."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._packet_bytes = int(link.get("GevSCPSPacketSize"))
        link_mbit_s = link.readable("GevLinkSpeed") and link.get("GevLinkSpeed")
        self._sending_s = 8e-6 * self._packet_bytes / float(link_mbit_s or _GIGABIT_MBIT_S)
        self._tick_s = 1 / float(link.get("GevTimestampTickFrequency"))

    @staticmethod
    def is_offered(link: Link) -> bool:
        needed = ("GevSCPD", "GevSCPSPacketSize", "GevTimestampTickFrequency")
        return all(map(link.readable, needed)) and link.get("GevTimestampTickFrequency") > 0

    def ticks_for(self, bandwidth_mb_s: float) -> float:
        return (self._packet_bytes / (bandwidth_mb_s * 1e6) - self._sending_s) / self._tick_s

    def read(self) -> float:
        return self._bandwidth_mb_s(self._link.get("GevSCPD"))

    def limits(self) -> Limits:
        span = self._link.span("GevSCPD")
        return Limits(self._bandwidth_mb_s(span.high), self._bandwidth_mb_s(span.low), "MB/s")

    def _bandwidth_mb_s(self, ticks: float) -> float:
        return 1e-6 * self._packet_bytes / (self._sending_s + ticks * self._tick_s)
