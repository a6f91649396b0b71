import subprocess
import sys
from pathlib import Path

import pytest

SLOW_TO_STOP = """
import os, signal, sys, time
try:
    os.killpg(0, signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.6)
    print("The light is off")
    sys.exit(130)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_ctrl_c_lets_the_app_finish_shutting_down():
    ran = subprocess.run(
        [
            sys.executable,
            "-B",
            "-c",
            "import launch, sys; launch.run(sys.executable, *sys.argv[1:])",
            "-c",
            SLOW_TO_STOP,
        ],
        cwd=Path(__file__).parents[1] / "resources",
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    assert (ran.returncode, ran.stdout, ran.stderr) == (130, "The light is off\n", "")
