"""Collecting without the window."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from uncomb.app.storage.dataset import Region, Sample
from uncomb.app.workflows.collect.collector import CapturedRegion, Collector
from uncomb.app.workflows.collect.findings import Check
from uncomb.app.workflows.collect.start import describe_exposures, describe_levels

MOST_SKIPS_IN_A_ROW = 8
_RETAKES = 2
_TRANSIENT_FAULTS = {Check.MOTION, Check.BRIGHTNESS}


@dataclass
class CollectionCounts:
    """Counts that are filled in as the work goes, so that they stay true if a fault ends it."""

    saved: list[Region] = field(default_factory=list)
    skipped: list[list[str]] = field(default_factory=list)
    """Each skipped region's findings."""
    retakes: int = 0


@dataclass(frozen=True)
class Operator:
    ask: Callable[[str], None]
    """Returns once a person has done as asked. It is not called for the simulated rig."""
    tell: Callable[[str], None]


def collect_regions(
    collector: Collector,
    count: int,
    sample: Sample,
    operator: Operator,
    counts: CollectionCounts,
    accepted: Collection[Check] = (),
) -> None:
    """Sets up, then saves `count` regions, unless too many in a row fail. It overrides `accepted`."""
    ask = (lambda _: None) if collector.hands else operator.ask
    brightest = (
        " and turn the light to the brightest level you will use" if collector.rig.light.status.manual else ""
    )
    ask(f"Take the sample out{brightest}")
    proposal = collector.propose()
    collector.lock(proposal)
    operator.tell(f"Locked. {describe_levels(proposal.lighting)} {describe_exposures(proposal.lighting)}")
    in_a_row = 0
    while len(counts.saved) < count and in_a_row < MOST_SKIPS_IN_A_ROW:
        collector.move_on()
        ask(f"Bring region {len(counts.saved) + 1} of {count} into view")
        captured = collector.capture(sample)
        for _ in range(_RETAKES):
            if not _failed(captured, accepted) & _TRANSIENT_FAULTS:
                break
            counts.retakes += 1
            operator.tell(f"Retaking. {' '.join(finding.message for finding in captured.findings)}")
            captured = collector.capture(sample)
        if _failed(captured, accepted) or captured.registration is None:
            in_a_row += 1
            counts.skipped.append([finding.message for finding in captured.findings])
            operator.tell(f"Skipped a region. {' '.join(counts.skipped[-1])}")
        else:
            in_a_row = 0
            counts.saved.append(collector.save(captured, "Accepted on the command line"))
            operator.tell(f"Saved region {counts.saved[-1].number} ({len(counts.saved)} of {count}).")


def _failed(captured: CapturedRegion, accepted: Collection[Check]) -> set[Check]:
    return {finding.check for finding in captured.findings} - set(accepted)
