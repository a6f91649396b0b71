import subprocess
import sys

CALLEE = "from uncomb.models.runtime.jit import kernel\n@kernel\ndef base():\n    return {}\n"
CALLER = """
from callee import base, kernel
from constants import STEP
@kernel
def total():
    return base() + STEP
print(total(), len(total.stats.cache_hits))
"""


def test_a_cached_kernel_follows_changes_in_other_files(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)

    def run(base, step):
        (tmp_path / "callee.py").write_text(CALLEE.format(base))
        (tmp_path / "constants.py").write_text(f"STEP = {step}")
        return subprocess.check_output([sys.executable, "-B", "caller.py"], cwd=tmp_path, text=True).split()

    assert [run(10, 1), run(10, 1), run(20, 1), run(20, 2)] == [
        ["11", "0"],
        ["11", "1"],
        ["21", "0"],
        ["22", "0"],
    ]
