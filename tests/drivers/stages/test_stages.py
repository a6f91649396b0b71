"""The contract that every stage keeps behind its guard, and what is particular to each."""

import math
import time
from contextlib import ExitStack, closing

import pytest
from pydantic import TypeAdapter, ValidationError

from tests.drivers.stages.controllers import Asi, Cable, Carriage, Grbl, Prior
from uncomb.app.workflows.rig import read_rig_file, write_rig_file
from uncomb.app.workflows.rig.rig_file import RigFileError
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.simulated.simulator import Simulator
from uncomb.drivers.stage import StageCoordinates
from uncomb.drivers.stages.guard import StageStoppedError
from uncomb.drivers.stages.registry import StageSettings, open_stage
from uncomb.models.optics.fibre import FibreSpec

CONTROLLERS = {"asi": Asi, "prior": Prior, "grbl": Grbl}
LIMITS = {"x_um": [-500, 5e6], "y_um": [-500, 9000], "z_um": [-50, 50], "settle_s": 0}
FAR = StageCoordinates(4e6, 0)
every_stage = pytest.mark.parametrize("driver", ["simulated", *CONTROLLERS])
serial_stages = pytest.mark.parametrize("driver", CONTROLLERS)


@pytest.fixture
def connect(tmp_path):
    """`connect(driver, controller=None, **table)` returns a guarded stage and its cable, if it has one."""
    with ExitStack() as stack:

        def connect_(driver, controller=None, **table):
            cable = simulator = None
            if driver == "simulated":
                simulator = Simulator(spec=FibreSpec(shape=(64, 64), cores=100))
            else:
                cable = Cable(controller or CONTROLLERS[driver](), tmp_path)
                stack.callback(cable.unplug)
                table |= {"port": str(cable.port)} | ({"startup_s": 0} if driver == "grbl" else {})
            settings = TypeAdapter(StageSettings).validate_python({"driver": driver} | LIMITS | table)
            return stack.enter_context(closing(open_stage(settings, simulator))), cable

        yield connect_


def wait(condition):
    deadline_s = time.perf_counter() + 20
    while not condition():
        assert time.perf_counter() < deadline_s
        time.sleep(0.005)


def is_moving(stage):
    return stage.status.reading and stage.status.reading.moving


@every_stage
def test_moves_arrive_in_order_and_z_stays_unless_asked(connect, driver):
    stage, cable = connect(driver)
    first, second = (
        stage.move_to(StageCoordinates(-120.5, 300, -7.5)),
        stage.move_to(StageCoordinates(640, 0)),
    )
    assert first.result(20) == pytest.approx((-120.5, 300, -7.5), abs=0.6)
    assert second.result(20) == pytest.approx((640, 0, -7.5), abs=0.6)
    assert cable is None or cable.controller.carriage.place == pytest.approx((640, 0, -7.5))


@every_stage
def test_no_move_may_end_outside_the_limits(connect, driver):
    stage, cable = connect(driver)
    before = stage.position()
    for target in ((-501, 0), (0, 9001), (0, 0, 51), (math.nan, 0), (0, 0, math.inf)):
        with pytest.raises(DeviceError, match="outside the stage's limits"):
            stage.move_to(StageCoordinates(*target))
    assert stage.position() == before
    assert cable is None or not cable.controller.carriage.moves


@every_stage
def test_z_is_never_moved_without_its_limits(connect, driver):
    stage, cable = connect(driver, z_um=None)
    with pytest.raises(DeviceError, match="no Z axis"):
        stage.move_to(StageCoordinates(0, 0, 0))
    assert stage.move_to(StageCoordinates(10, 10)).result(20).z_um is None
    assert cable is None or [set(move) for move in cable.controller.carriage.moves] == [{"X", "Y"}]


@every_stage
def test_stop_ends_the_move_and_all_that_wait_and_the_job_that_was_under_way(connect, driver):
    stage, cable = connect(driver)
    stops, moves = stage.stops, [stage.move_to(FAR), stage.move_to(StageCoordinates(0, 8000))]
    wait(lambda: is_moving(stage))
    stage.stop()
    for move in (*moves, stage.move_to(StageCoordinates(5, 5), stops)):
        with pytest.raises(StageStoppedError):
            move.result(20)
    wait(lambda: not is_moving(stage))
    assert 0 < stage.position().x_um < FAR.x_um / 2
    assert cable is None or len(cable.controller.carriage.moves) == 1
    nearby = stage.position()._replace(y_um=100)
    assert stage.move_to(nearby).result(20) == pytest.approx(nearby, abs=1)


@serial_stages
def test_nothing_moves_at_connect_and_closing_stops_a_move(connect, driver):
    stage, cable = connect(driver)
    carriage = cable.controller.carriage
    assert (stage.position(), carriage.moves) == (pytest.approx((1000, 2000, 10)), [])
    move = stage.move_to(FAR)
    wait(lambda: carriage.moving)
    stage.close()
    wait(lambda: not carriage.moving)
    assert isinstance(move.exception(1), StageStoppedError)


def test_closing_succeeds_though_the_thread_ends_before_the_caller_goes_on(connect, monkeypatch):
    stage, _ = connect("asi")
    stage.position()
    thread = stage._thread
    monkeypatch.setattr(thread, "is_alive", lambda: bool(thread.join(20)))
    stage.close()
    assert "closed" in stage.status.message


@serial_stages
def test_a_pulled_cable_fails_the_move_which_is_stopped_once_it_is_back(connect, driver):
    stage, cable = connect(driver)
    move = stage.move_to(FAR)
    wait(lambda: is_moving(stage))
    cable.unplug()
    assert "cable" in str(move.exception(20))
    with pytest.raises(DeviceError, match="cable"):
        stage.move_to(StageCoordinates(0, 0))
    cable.plug()
    wait(lambda: stage.status.reading and not is_moving(stage))
    assert len(cable.controller.carriage.moves) == 1


@serial_stages
def test_a_controller_that_restarted_away_from_its_origin_is_not_moved(connect, driver):
    stage, cable = connect(driver)
    stage.position()
    cable.unplug()
    wait(lambda: stage.status.reading is None)
    cable.controller.carriage = Carriage(place=(0.0, 0.0, 0.0))
    cable.plug()
    wait(lambda: stage.status.reading or "origin" in stage.status.message)
    with pytest.raises(DeviceError, match="limits no longer hold"):
        stage.move_to(StageCoordinates(0, 9000))
    assert not cable.controller.carriage.moves


@serial_stages
def test_a_stage_outside_its_limits_steps_only_toward_them(connect, driver):
    stage, cable = connect(driver, x_um=[0, 500], y_um=[2500, 3000], z_um=[-50, 0])
    for step in ((1, 0), (0, -1), (0, 0, 1), (-1001, 0), (math.nan, 0)):
        with pytest.raises(DeviceError, match="outside the stage's limits"):
            stage.move_by(*step)
    assert not cable.controller.carriage.moves
    for step in ((-300, 0), (0, 600), (0, 0, -6), (-300, 0, -6)):
        place = stage.move_by(*step).result(20)
    assert place == pytest.approx((400, 2600, -2), abs=0.6)
    with pytest.raises(DeviceError, match="outside the stage's limits"):
        stage.move_by(101, 0)


@serial_stages
def test_a_stage_that_stands_short_of_its_target_is_a_fault(connect, driver, monkeypatch):
    monkeypatch.setattr("uncomb.drivers.stages.guard._START_S", 0.05)
    stage, cable = connect(driver)
    cable.controller.carriage.jammed = True
    assert "did not reach" in str(stage.move_to(StageCoordinates(0, 0)).exception(20))


@pytest.mark.parametrize(("driver", "other"), [("asi", Prior), ("prior", Asi), ("grbl", Asi)])
def test_another_controller_is_not_moved(connect, driver, other, monkeypatch):
    monkeypatch.setattr("uncomb.drivers.lights.serial_line.REPLY_TIMEOUT_S", 0.1)
    stage, cable = connect(driver, other())
    with pytest.raises(DeviceError, match="check"):
        stage.move_to(StageCoordinates(0, 0)).result(20)
    assert not cable.controller.carriage.moves


def test_grbl_homes_only_when_asked_and_stop_ends_that_too(connect):
    grbl = Grbl()
    grbl.alarm, grbl.stored[13], grbl.carriage.speed_um_s = True, 1, 10
    stage, _ = connect("grbl", grbl)
    assert "does not know where it is" in str(stage.move_to(StageCoordinates(0, 0)).exception(20))
    assert not grbl.carriage.moves
    homing = stage.home()
    wait(lambda: grbl.homing)
    stage.stop()
    assert isinstance(homing.exception(20), StageStoppedError)
    wait(lambda: not grbl.carriage.moving)
    grbl.carriage.speed_um_s = 50_000
    assert stage.home().result(20) == (0, 0, 0)
    assert stage.move_to(StageCoordinates(254, 508)).result(20) == pytest.approx((254, 508, 0))


@pytest.mark.parametrize(("setting", "remedy"), [(22, r"\$22=1"), (10, r"\$10=1")])
def test_grbl_without_a_fixed_origin_is_refused(connect, setting, remedy):
    grbl = Grbl()
    grbl.stored[setting] = 0
    with pytest.raises(DeviceError, match=remedy):
        connect("grbl", grbl)[0].position()


@pytest.mark.parametrize(
    "limits", [{}, {"x_um": [5, 1], "y_um": [0, 1]}, {"x_um": [0, 1], "y_um": [0, "inf"]}]
)
def test_a_real_stage_needs_sound_limits(limits):
    with pytest.raises(ValidationError):
        TypeAdapter(StageSettings).validate_python({"driver": " ASI", "port": "COM3"} | limits)


@pytest.mark.parametrize("line", ["", "x_um = 5", "x_um = [5]", 'x_um = ["0 mm", "2 mm"]', "x_mm = [0, 2]"])
def test_mistyped_limits_are_refused_with_their_unit(tmp_path, line):
    table = f'driver = "asi"\nport = "COM4"\ny_um = [0, 9]\n{line}'
    (tmp_path / "a.toml").write_text(f'[fb_camera]\ndriver = "simulated"\n[stage]\n{table}')
    with pytest.raises(RigFileError, match=r"x_um.* in micrometres"):
        read_rig_file(tmp_path / "a.toml")


def test_a_rig_file_keeps_its_stage(tmp_path):
    table = 'driver = "GRBL"\nport = "COM4"\nx_um = [-5, 5]\ny_um = [0, 9.5]\nhoming = false'
    (tmp_path / "a.toml").write_text(f'[fb_camera]\ndriver = "simulated"\n[stage]\n{table}')
    write_rig_file(tmp_path / "b.toml", config := read_rig_file(tmp_path / "a.toml"))
    assert read_rig_file(tmp_path / "b.toml").stage == config.stage
    assert (config.stage.y_um, config.stage.baud, config.stage.homing) == ((0, 9.5), 115_200, False)
