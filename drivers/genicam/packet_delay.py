"""A bandwidth limit for GigE cameras that have none, made from the pause between their packets."""

from uncomb.drivers.camera import Limits
from uncomb.drivers.genicam.access import FeatureAccess

_GIGABIT_MBIT_S = 1000


class PacketDelay:
    """Reads and writes the feature GevSCPD as a bandwidth in MB/s, at the camera's present packet size."""

    def __init__(self, features: FeatureAccess) -> None:
        self._features = features
        self._packet_bytes = int(features.read("GevSCPSPacketSize"))
        self._sending_s = 8e-6 * self._packet_bytes / float(features.read("GevLinkSpeed") or _GIGABIT_MBIT_S)
        self._tick_s = 1 / float(features.read("GevTimestampTickFrequency"))

    @staticmethod
    def is_offered(features: FeatureAccess) -> bool:
        sizes = features.read("GevSCPSPacketSize"), features.read("GevTimestampTickFrequency")
        return features.read("GevSCPD") is not None and all(sizes)

    def write(self, bandwidth_mb_s: float | None) -> None:
        if bandwidth_mb_s:
            pause_s = self._packet_bytes / (bandwidth_mb_s * 1e6) - self._sending_s
            self._features.offer_number("GevSCPD", pause_s / self._tick_s)

    def read(self) -> float:
        return self._bandwidth_mb_s(self._features.read("GevSCPD") or 0)

    def limits(self) -> Limits | None:
        if (span := self._features.span("GevSCPD")) is None:
            return None
        return Limits(self._bandwidth_mb_s(span.high), self._bandwidth_mb_s(span.low), "MB/s")

    def _bandwidth_mb_s(self, ticks: float) -> float:
        return 1e-6 * self._packet_bytes / (self._sending_s + ticks * self._tick_s)
