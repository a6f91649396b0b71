"""The simulated rig, read out small and fast."""

from uncomb.app.workflows.rig import read_rig_file

_CAMERA = 'driver = "simulated"\nregion = [200, 200, 400, 400]\nframe_rate_hz = 90\n'


def rig_file(folder, light="simulated", extra=""):
    path = folder / "quick.toml"
    path.write_text(f'[fb_camera]\n{_CAMERA}[gt_camera]\n{_CAMERA}[light]\ndriver = "{light}"\n{extra}')
    return path


def rig_config(folder, light="simulated"):
    return read_rig_file(rig_file(folder, light))
