"""Collecting without the window."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from uncomb.app.storage.dataset import Region, Sample
from uncomb.app.storage.dataset.records import ScanPlace
from uncomb.app.workflows.collect.collector import CapturedRegion, Collector
from uncomb.app.workflows.collect.findings import Check
from uncomb.app.workflows.collect.start import describe_exposures, describe_levels, expects_dark_field

MOST_SKIPS_IN_A_ROW = 8
TOO_MANY_SKIPS = f"{MOST_SKIPS_IN_A_ROW} regions in a row failed their checks: fix the cause and resume."
_RETAKES = 2
_TRANSIENT_FAULTS = {Check.MOTION, Check.BRIGHTNESS}


@dataclass
class CollectionCounts:
    """Counts that are filled in as the work goes, so that they stay true if a fault ends it."""

    saved: list[Region] = field(default_factory=list)
    skipped: list[list[str]] = field(default_factory=list)
    """Each skipped region's findings."""
    retakes: int = 0
    empty: int = 0
    """The fields that a scan passed over as empty."""


@dataclass(frozen=True)
class Operator:
    ask: Callable[[str], None]
    """Returns once a person has done as asked. It is not called for the simulated rig."""
    tell: Callable[[str], None]


def set_up(collector: Collector, operator: Operator, dark_field: bool | None = None) -> None:
    """Takes the references and locks the proposed levels. None expects the last kind of field used."""
    if not collector.hands:
        if dark_field is None:
            dark_field = expects_dark_field(None, collector.writer.dataset)
        field = "Bring a bright part of the sample into view" if dark_field else "Take the sample out"
        manual = collector.rig.light.status.manual
        operator.ask(field + (" and turn the light to the brightest level you will use" if manual else ""))
    proposal = collector.propose(dark_field)
    collector.lock(proposal)
    lighting = proposal.lighting
    operator.tell(
        f"Locked. {describe_levels(lighting)} {describe_exposures(lighting)} {proposal.note}".strip()
    )


def collect_regions(
    collector: Collector,
    count: int,
    sample: Sample,
    operator: Operator,
    counts: CollectionCounts,
    accepted: Collection[Check] = (),
    dark_field: bool | None = None,
) -> None:
    """Sets up, then saves `count` regions, unless too many in a row fail. It overrides `accepted`."""
    set_up(collector, operator, dark_field)
    in_a_row = 0
    while len(counts.saved) < count and in_a_row < MOST_SKIPS_IN_A_ROW:
        collector.move_on()
        if not collector.hands:
            operator.ask(f"Bring region {len(counts.saved) + 1} of {count} into view")
        if take_region(collector, sample, operator.tell, counts, accepted):
            in_a_row += 1
        else:
            in_a_row = 0
            operator.tell(f"Saved region {counts.saved[-1].number} ({len(counts.saved)} of {count}).")


def take_region(
    collector: Collector,
    sample: Sample,
    tell: Callable[[str], None],
    counts: CollectionCounts,
    accepted: Collection[Check],
    *,
    place: ScanPlace | None = None,
    focused: bool = False,
) -> set[Check]:
    """Captures the region in view, again after a passing fault, and saves it or returns what it failed."""
    captured = collector.capture(sample, focused=focused)
    for _ in range(_RETAKES):
        if not _failed(captured, accepted) & _TRANSIENT_FAULTS:
            break
        counts.retakes += 1
        tell(f"Retaking. {' '.join(finding.message for finding in captured.findings)}")
        captured = collector.capture(sample, focused=focused)
    failed = _failed(captured, accepted) or ({Check.ALIGNMENT} if captured.registration is None else set())
    if failed:
        counts.skipped.append([finding.message for finding in captured.findings])
        tell(f"Skipped a region. {' '.join(counts.skipped[-1])}")
    else:
        counts.saved.append(collector.save(captured, "Accepted on the command line", place))
    return failed


def _failed(captured: CapturedRegion, accepted: Collection[Check]) -> set[Check]:
    return {finding.check for finding in captured.findings} - set(accepted)
