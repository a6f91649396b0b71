"""Collecting unattended: the stage visits a grid of fields, and the dataset records how far it got."""

import math
import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass

from uncomb.app.storage.dataset import Dataset, Region, Sample
from uncomb.app.storage.dataset.records import ScanGrid, ScanPlace, SlideScan
from uncomb.app.workflows.collect import headless
from uncomb.app.workflows.collect.autofocus import find_focus, focus_score
from uncomb.app.workflows.collect.collector import Collector
from uncomb.app.workflows.collect.findings import Check
from uncomb.app.workflows.collect.headless import CollectionCounts, Operator
from uncomb.app.workflows.rig import Rig
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.stage import StageCoordinates
from uncomb.drivers.stages.guard import StageGuard
from uncomb.models.errors import UncombError

MOST_FIELDS = 100_000
_STEP_FIELDS = 1.05  # Neighbours then share no pixel, so they can lie in different splits.
_MOST_UNPROVED_FIELDS = 8
"""After this many empty dark fields the light is checked, at the cost of two moves and a little bleaching."""


@dataclass(frozen=True)
class SlideScanRequest:
    columns: int
    rows: int
    step_um: float | None
    """None steps by just over a field."""
    sample: Sample

    def __post_init__(self) -> None:
        if not 0 < self.columns * self.rows <= MOST_FIELDS:
            raise UncombError(f"A grid has from 1 to {MOST_FIELDS:,} fields: change its columns and rows.")
        if self.step_um is not None and not 0 < self.step_um < math.inf:
            raise UncombError(f"A grid cannot step by {self.step_um:g} µm: give a step above 0.")

    def describes(self, scan: SlideScan) -> bool:
        grid = scan.grid
        is_same_grid = (self.columns, self.rows, self.step_um or grid.step_um) == (
            grid.columns,
            grid.rows,
            grid.step_um,
        )
        return is_same_grid and self.sample == scan.sample


def require_stage(rig: Rig) -> StageGuard:
    if rig.stage is None:
        raise DeviceError(
            "A scan needs a motorised stage, and this rig has none: add [stage] to the rig file."
        )
    if rig.light.status.manual:
        raise DeviceError("A scan must set the light by itself: give the rig a light with a controller.")
    return rig.stage


def default_step_um(collector: Collector) -> float | None:
    """Returns just over the width of a field, if the rig's scale is known."""
    um_per_px = collector.rig.um_per_px
    return math.ceil(_STEP_FIELDS * collector.field_px * um_per_px) if um_per_px else None


def regions_of(scan: SlideScan, dataset: Dataset) -> list[Region]:
    return [region for region in dataset.regions if region.scan and region.scan.scan == scan.id]


def unfinished_scan(dataset: Dataset) -> SlideScan | None:
    """Returns the last scan, with its true progress, if it has both fields and regions to go."""
    if (scan := dataset.scan()) is None:
        return None
    saved = regions_of(scan, dataset)
    # A crash may have come between saving a region and recording it here.
    next_field = max([scan.next_field, *(region.scan.field + 1 for region in saved if region.scan)])
    if next_field >= scan.grid.fields or (scan.goal is not None and len(saved) >= scan.goal):
        return None
    return scan.model_copy(update={"next_field": next_field})


class Scanner:
    """Runs scans for one collector. A Stop of the stage since it was made ends them."""

    def __init__(
        self,
        collector: Collector,
        tell: Callable[[str], None],
        counts: CollectionCounts,
        accepted: Collection[Check] = (),
    ) -> None:
        self.collector, self.counts = collector, counts
        self.scan: SlideScan | None = None
        """The scan under way, as far as it has got."""
        self._tell, self._accepted = tell, accepted
        self._stage = require_stage(collector.rig)
        self._stops = self._stage.stops
        self._z_um: float | None = None

    def plan(self, request: SlideScanRequest, goal: int | None) -> SlideScan:
        """Lays a grid from where the stage stands, or raises if any of it is outside the limits."""
        step_um = request.step_um or default_step_um(self.collector)
        if step_um is None:
            raise UncombError(
                "The size of a field is not known: measure the scale on Align, or give the step."
            )
        corner = self._stage.position()
        far = StageCoordinates(
            corner.x_um + (request.columns - 1) * step_um, corner.y_um + (request.rows - 1) * step_um
        )
        for place in (corner, far):
            self._stage.settings.require_within(place)
        grid = ScanGrid(columns=request.columns, rows=request.rows, step_um=step_um, corner=corner)
        setup = self.collector.setup.id
        return SlideScan(id=secrets.token_hex(8), grid=grid, sample=request.sample, setup=setup, goal=goal)

    def run(self, scan: SlideScan) -> str:
        """Scans on from the next field. Returns why it fell short of its goal, or "" if it did not."""
        collector, grid = self.collector, scan.grid
        earlier = regions_of(scan, collector.writer.dataset)
        saved, in_a_row = len(earlier), 0
        self.scan, self._z_um = scan, grid.corner.z_um
        with collector.working():
            collector.light_up()
            if earlier:
                self._find_again(earlier[-1])
            collector.writer.set_scan(scan)
            lit_region, proved = earlier[-1] if earlier else None, scan
            while scan.next_field < grid.fields and (scan.goal is None or saved < scan.goal):
                failed = self._visit(scan)
                if not failed:
                    saved, in_a_row = saved + 1, 0
                    lit_region = self.counts.saved[-1]
                    self._tell(
                        f"Saved region {lit_region.number}, "
                        f"from field {scan.next_field + 1:,} of {grid.fields:,}."
                    )
                is_empty = Check.EMPTY in failed
                progress = {
                    "next_field": scan.next_field + 1,
                    "empty": scan.empty + is_empty,
                    "failed": scan.failed + (bool(failed) and not is_empty),
                    "setup": collector.setup.id,
                }
                self.scan = scan = scan.model_copy(update=progress)
                collector.writer.set_scan(scan)
                most_unproved = _MOST_UNPROVED_FIELDS if scan.next_field < grid.fields else 1
                if not failed or not self._is_dark_field:
                    proved = scan
                elif lit_region and scan.empty - proved.empty >= most_unproved:
                    if not self._is_still_lit(lit_region):
                        return self._go_back_to(proved, scan, lit_region)
                    proved = scan
                # Neither bare glass nor ground that was covered before is a sign of a fault.
                in_a_row += bool(failed - {Check.REPEAT}) and not is_empty
                if in_a_row >= headless.MOST_SKIPS_IN_A_ROW:
                    return headless.TOO_MANY_SKIPS
        if self._is_dark_field and scan.empty == grid.fields:
            return "Every field was dark: check the light, or scan another part of the slide."
        if scan.goal is not None and saved < scan.goal:
            return f"The grid gave only {saved:,} of {scan.goal:,} regions: scan another part of the slide."
        return ""

    @property
    def _is_dark_field(self) -> bool:
        lighting = self.collector.lighting
        return lighting is not None and lighting.dark_field

    def _is_still_lit(self, region: Region) -> bool:
        """Goes back to a saved region, since an empty dark field looks the same as a failed light."""
        self.collector.announce("Checking the light")
        self._move_to_region(region)
        return not self.collector.checker.is_empty(self.collector.rig.fresh_pair().gt.image)

    def _go_back_to(self, proved: SlideScan, reached: SlideScan, region: Region) -> str:
        """Leaves the fields since the light was last seen for Resume, and returns why the scan ended."""
        self.counts.empty -= reached.empty - proved.empty
        self.scan = proved
        self.collector.writer.set_scan(proved)
        return (
            f"Region {region.number} has gone dark, so the light may have failed: check it, "
            f"and resume the scan from field {proved.next_field + 1:,}."
        )

    def _move_to_region(self, region: Region) -> None:
        assert region.scan
        self._z_um = region.scan.position.z_um if self._stage.settings.z_um else None
        self._move(region.scan.position._replace(z_um=self._z_um))

    def _find_again(self, region: Region) -> None:
        """Goes back to the last saved region, to prove that the slide and the origin are the same."""
        self.collector.announce(f"Finding region {region.number} again")
        self._move_to_region(region)
        if not self.collector.shows(region):
            raise UncombError(
                f"Region {region.number} is no longer where the scan left it: put its slide back as it was, "
                "or begin a scan with another grid or slide name."
            )

    def _visit(self, scan: SlideScan) -> set[Check]:
        """Returns the checks that the next field failed, or none if it was saved."""
        collector = self.collector
        collector.announce("Moving")
        target = scan.grid.position_of(scan.next_field)._replace(z_um=self._z_um)
        position = self._move(target)
        if collector.checker.is_empty(collector.rig.fresh_pair().gt.image):
            self.counts.empty += 1
            return {Check.EMPTY}
        focus_um = self._focus(target)
        if target.z_um is not None:
            self._z_um = target.z_um if focus_um is None else focus_um
            position = self._move(target._replace(z_um=self._z_um))
        place = ScanPlace(scan=scan.id, field=scan.next_field, position=position)
        return headless.take_region(
            collector,
            scan.sample,
            self._tell,
            self.counts,
            self._accepted,
            place=place,
            focused=focus_um is not None,
        )

    def _focus(self, target: StageCoordinates) -> float | None:
        settings, z_um = self._stage.settings, target.z_um
        if z_um is None or settings.z_um is None:
            return None
        self.collector.announce("Focusing")

        def score_at(height_um: float) -> float:
            self._move(target._replace(z_um=height_um))
            return focus_score(self.collector.rig.fresh_pair().gt.image)

        low, high = settings.z_um
        limits_um = max(low, z_um - settings.focus_range_um), min(high, z_um + settings.focus_range_um)
        return find_focus(score_at, z_um, settings.focus_step_um, limits_um)

    def _move(self, target: StageCoordinates) -> StageCoordinates:
        with self.collector.working() as stepper:
            stepper.require_not_stopped()
        return self._stage.move_to(target, self._stops).result()


def prepare(
    scanner: Scanner,
    request: SlideScanRequest | None,
    regions: int | None,
    operator: Operator,
    dark_field: bool,
) -> SlideScan:
    """Sets up for a scan with no window, and returns it.

    The dataset's unfinished scan goes on, with its own set-up, if `request` is None or describes it.
    With `regions` it adds that many, and otherwise keeps its goal.
    """
    collector = scanner.collector
    scan = unfinished_scan(collector.writer.dataset)
    if scan and request and not request.describes(scan):
        scan = None
    if scan is None and request is None:
        raise UncombError(f"{collector.writer.folder} has no unfinished scan: begin one with --grid.")
    if not (scan and collector.lock_stored(scan.setup)):
        headless.set_up(collector, operator, dark_field)
        if not collector.hands:
            operator.ask(
                "Put the slide back" if scan else "Bring the grid's first corner into view and focus"
            )
    if scan is None:
        assert request
        return scanner.plan(request, regions)
    operator.tell(f"Resuming the scan at field {scan.next_field + 1:,} of {scan.grid.fields:,}.")
    saved = len(regions_of(scan, collector.writer.dataset))
    return scan.model_copy(update={"goal": saved + regions}) if regions else scan
