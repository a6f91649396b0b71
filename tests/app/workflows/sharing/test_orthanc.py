"""Orthanc's DICOM port cannot be held to loopback, so its checks run in a network namespace of their own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ORTHANC = shutil.which("Orthanc") or shutil.which("/usr/sbin/Orthanc")
WORKLIST_PLUGIN = Path("/usr/share/orthanc/plugins/libModalityWorklists.so")
ISOLATED = ["unshare", "-rn", "sh", "-c", 'PATH="$PATH:/usr/sbin" && ip link set lo up && exec "$@"', "sh"]


@pytest.mark.skipif(not (ORTHANC and WORKLIST_PLUGIN.exists()), reason="needs Debian's orthanc")
def test_against_orthanc(tmp_path):
    if subprocess.run([*ISOLATED, "openssl", "version"], capture_output=True).returncode:
        pytest.skip("needs network namespaces, iproute2 and openssl")
    checks = Path(__file__).with_name("orthanc_checks.py")
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    ran = subprocess.run(
        [*ISOLATED, sys.executable, "-m", "pytest", *options, checks], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
