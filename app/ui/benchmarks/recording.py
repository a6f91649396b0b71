"""Recording beside live view in the real window, and what a crash costs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.storage.cases import list_cases, list_clips
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.ui.benchmarks.window import probe_window
from uncomb.app.workflows.benchmarks.watched import is_offscreen


def run(options: BenchOptions) -> Iterator[Measurement]:
    name = f"recording 800 x 800 from replay{' (offscreen)' if is_offscreen() else ''}"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        figures = probe_window("recording_probe", folder, options)
        whole, crashed = map(open_clip, list_clips(list_cases(folder / "cases")[0]))
        missing = max(0, figures["sent"] - len(whole)) + whole.lost
        crash_s = max(0, figures["sent_before_crash_s"] - crashed.entries[-1].time_s)
        yield Measurement(f"{name}: recorded", whole.frame_rate_hz, "frames/s", at_least=60)
        yield Measurement(f"{name}: frames missing from the clip", missing, "frames", at_most=0)
        yield Measurement(f"{name}: corenet live meanwhile", figures["live_rate"], "frames/s", at_least=60)
        yield Measurement(f"{name}: longest GUI stall", figures["stall_ms"], "ms", at_most=50)
        yield Measurement(f"{name}: lost when the process dies", crash_s, "s", at_most=1)
