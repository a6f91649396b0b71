"""How long it takes to search a clinic's cases."""

from collections.abc import Iterator

from uncomb.app.bench.harness import BenchOptions, Durations, Measurement
from uncomb.app.storage.cases import Case, Patient
from uncomb.app.workflows.cases.index import CaseIndex
from uncomb.app.workflows.review.clip_list import find_cases
from uncomb.models.errors import UncombError

_LONGEST_MS = 1000


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Searches made-up cases, first with an empty index, as after a start, and then with a full one."""
    count, root = 50 if options.quick else 2000, options.scratch
    for number in range(count):
        Case.new(root, Patient(f"Müller{number:04}", "Zoë", f"H-{number:06}", "1970-04-23", "F")).save()
    first, later = Durations(), Durations()
    for number in range(5):
        index = CaseIndex()
        for durations in (first, later):
            with durations.timing():
                found = find_cases(index, root, f"zoe muller{number:04}", hides_names=True)
            if found.total != 1:
                raise UncombError(f"The search found {found.total} cases where there is one.")
    yield Measurement(f"First search of {count:,} cases", first.median, "ms", at_most=_LONGEST_MS)
    yield Measurement(f"A later search of {count:,} cases", later.median, "ms", at_most=_LONGEST_MS)
