"""What `.ci/gpu` runs must load on a compute node that has only the libraries it names."""

import subprocess
import sys
from pathlib import Path

ABSENT = "PySide6 av harvesters imagecodecs natsort platformdirs psutil pybundle pydantic pypylon"
ABSENT += " pydicom rich typer"
TESTS = Path(__file__).parents[1]


def test_the_gpu_tests_and_benchmark_import_without_the_apps_libraries():
    files = [
        file for file in TESTS.rglob("test_*.py") if "mark" + ".cuda" in file.read_text(encoding="utf-8")
    ]
    modules = [".".join(file.relative_to(TESTS.parent).with_suffix("").parts) for file in files]
    assert len(modules) >= 3
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({ABSENT.split()})); "
        f"import uncomb.app.bench.suites.gpu, {', '.join(modules)}"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=TESTS.parent, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
