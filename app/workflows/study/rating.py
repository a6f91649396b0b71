"""One rater's way through a study."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uncomb.app.storage.study import Grades, StudyError, StudyFolder, rater_key
from uncomb.models.arrays import Image

GRADES = {1: "Bad", 2: "Poor", 3: "Fair", 4: "Good", 5: "Excellent"}
_LONGEST_NAME = 100


class Rating:
    """Each rater has their own order. A pair's results come together, so unfinished work counts too."""

    def __init__(self, folder: StudyFolder, rater: str) -> None:
        design = folder.design()
        self._folder, self._saved = folder, folder.grades_of(rater)
        shuffler = random.Random(design.id + rater_key(rater))
        self._order = [
            (trial.reference, result)
            for trial in shuffler.sample(design.trials, len(design.trials))
            for result in shuffler.sample(trial.results, len(trial.results))
        ]
        self.rater, self.total = self._saved.rater, len(self._order)
        self.position = self._first_ungraded()
        """`total` once every result has a grade."""

    @property
    def finished(self) -> bool:
        return self.position == self.total

    @property
    def graded(self) -> int:
        return sum(result in self._saved.grades for _, result in self._order)

    @property
    def current_grade(self) -> int | None:
        return None if self.finished else self._saved.grades.get(self._order[self.position][1])

    def pictures(self) -> tuple[Image, Image]:
        """Returns the GT, and the result to grade."""
        reference, result = self._order[self.position]
        return self._folder.picture(reference), self._folder.picture(result)

    def grade(self, grade: int) -> None:
        """Saves a grade to disk, and only then moves to the next result."""
        grades = self._saved.grades | {self._order[self.position][1]: grade}
        updated = Grades.model_validate(self._saved.model_dump() | {"grades": grades})
        self._folder.write_grades(updated)
        self._saved = updated
        self.position += 1

    def go_back(self) -> None:
        self.position = max(0, self.position - 1)

    def _first_ungraded(self) -> int:
        waiting = (at for at, (_, result) in enumerate(self._order) if result not in self._saved.grades)
        return next(waiting, self.total)


@contextmanager
def open_rating(study: Path, rater: str) -> Iterator[Rating]:
    """Resumes where that rater stopped."""
    rater = " ".join(rater.split())
    if not 0 < len(rater) <= _LONGEST_NAME or not rater.isprintable():
        raise StudyError(f"The rater's name must be 1 to {_LONGEST_NAME} printable characters: give --rater.")
    folder = StudyFolder(study)
    # Refuses a folder that is no study before a lock is made in it.
    folder.design()
    with folder.held_by(rater):
        yield Rating(folder, rater)
