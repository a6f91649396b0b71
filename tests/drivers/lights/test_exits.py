import signal
import subprocess
import sys

import pytest

from tests.waiting import wait_until

PROGRAM = """
import os, signal, sys, threading, time
import tests.drivers.serial_ports
from uncomb.drivers.lights.registry import open_light
from uncomb.drivers.lights.coolled import CoolLedSettings

# The test runner may have been started with these ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
{before}
open_light(CoolLedSettings(port=sys.argv[1], channel="B")).set(40).result(30)
print("lit", flush=True)
{after}
"""
# Windows delivers a console event by running kernel32's CtrlRoutine on a new thread of the program.
CONSOLE_EVENT = """
import ctypes
threading.Thread(target=ctypes.windll.kernel32.CtrlRoutine, args=[{event}], daemon=True).start()
while True:
    time.sleep(0.01)
"""
# At log-off Windows sends WM_ENDSESSION to each top-level window, and ends the program once they return.
END_OF_SESSION = """
import ctypes
user32 = ctypes.windll.user32
[thread] = [each for each in threading.enumerate() if each.name == "log-off"]
send = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int)(
    lambda window, _: user32.SendMessageW(window, 0x16, {is_ending}, 0)
)
user32.EnumThreadWindows(thread.native_id, send, 0)
os._exit(7)
"""
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows sends console events, not signals")
on_windows = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows' own events")


@pytest.fixture
def lit_program(wire, cleanup, pytestconfig):
    # Short sleeps, since a signal that comes just before one may wait for its end.
    def start(before="", after="while True: time.sleep(0.05)"):
        rig = wire("coolled")
        command = [sys.executable, "-c", PROGRAM.format(before=before, after=after), rig.settings.port]
        program = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=pytestconfig.rootpath
        )
        cleanup.enter_context(program)
        cleanup.callback(program.kill)
        assert program.stdout.readline().strip() == b"lit"
        assert "CSSBSN040" in rig.controller.heard
        return program, rig.controller

    return start


@pytest.mark.parametrize(
    "after", ["", "1 / 0", "threading.Thread(target=time.sleep, args=[60]).start(); 1 / 0"]
)
def test_off_when_the_main_thread_ends_without_closing(after, lit_program):
    _, controller = lit_program(after=after)
    wait_until(lambda: not controller.on)


@on_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_off_on_a_signal_which_still_ends_the_program(name, lit_program):
    program, controller = lit_program()
    program.send_signal(getattr(signal, name))
    assert program.wait(30) == -getattr(signal, name)
    assert not controller.on


@on_posix
def test_off_before_the_programs_own_handler_runs(lit_program):
    program, controller = lit_program(before="signal.signal(signal.SIGTERM, lambda *_: os._exit(7))")
    program.terminate()
    assert program.wait(30) == 7
    assert not controller.on


@on_windows
@pytest.mark.parametrize("event", [0, 1, 2], ids=["ctrl-c", "ctrl-break", "close"])
def test_off_on_a_console_event_which_still_ends_the_program(event, lit_program):
    program, controller = lit_program(after=CONSOLE_EVENT.format(event=event))
    program.wait(30)
    assert not controller.on


@on_windows
@pytest.mark.parametrize("is_ending", [True, False], ids=["log-off", "cancelled"])
def test_off_before_windows_logs_off(is_ending, lit_program):
    program, controller = lit_program(after=END_OF_SESSION.format(is_ending=is_ending))
    assert program.wait(30) == 7
    assert bool(controller.on) != is_ending


@pytest.mark.parametrize(("event", "stays_on"), [(0, True), (2, False), (5, False), (6, False)])
def test_off_before_windows_console_handler_returns(event, stays_on, lit_program):
    ending = f"from uncomb.drivers.lights import exits; exits._on_console_event({event}); os._exit(7)"
    program, controller = lit_program(after=ending)
    assert program.wait(30) == 7
    assert bool(controller.on) == stays_on
