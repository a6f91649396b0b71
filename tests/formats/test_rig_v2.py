"""The archive holds a version 2 rig file, and a library with two calibrations of one probe."""

from pathlib import Path

from uncomb.app.workflows.rig import open_rig
from uncomb.app.workflows.rig.archive import unpack_rig


def test_the_archive_its_rig_file_and_its_probes(tmp_path):
    with open_rig(unpack_rig(Path(__file__).parent / "v2/rig.zip", tmp_path / "lab").rig_file) as rig:
        status = rig.wait_ready().probe_status
        (probe,) = rig.probes.all
        assert (probe.name, rig.config.simulated_probe.glow) == ("Sonde é", 0.25)
        assert [record.origin for record in probe.calibrations] == ["flat", "scene"]
        assert (status.record, status.bundle.cores, status.is_mapped) == (probe.calibrations[0], 520, False)
        assert rig.probes.bundle(probe, probe.calibrations[1]).shape == (104, 112)
