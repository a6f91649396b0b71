import importlib.util
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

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


@pytest.fixture
def launch(tmp_path):
    """The launcher on a made-up computer, which notes each command in `ran` instead of running it."""
    spec = importlib.util.spec_from_file_location("launch", Path(__file__).parents[1] / "resources/launch.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.ran, module.cards, module.torch, module.fails = [], "", "", lambda _: False

    def call(command):
        module.ran.append(" ".join(map(str, command[1:])))
        return int(module.fails(module.ran[-1]))

    module.ENVIRONMENT, module.find_library, module.allows_long_paths = tmp_path, str, lambda: True
    module.sys = SimpleNamespace(**vars(sys) | {"platform": "linux", "version_info": (3, 12, 0)})
    module.subprocess = SimpleNamespace(call=call)
    module.signal = SimpleNamespace(signal=lambda *_: None, SIGINT=2)
    module.venv = SimpleNamespace(create=lambda *_, **__: None)
    module.PYTHON = tmp_path / "python"
    module.output_of = lambda program, *_: module.cards if program == "nvidia-smi" else module.torch
    return module


def test_on_linux_with_no_card_the_tests_need_one_pip_command(launch):
    launch.torch = "2.12.0+cu126"
    launch.install("[test]")
    launch.install("[test]")
    assert launch.ran == [f"-m pip install --quiet {launch.TESTED_TORCH} --editable {launch.CHECKOUT}[test]"]


@pytest.mark.parametrize(
    ("platform", "cards", "build"),
    [
        ("win32", "8.6, 581.15", "cu130"),
        ("win32", "8.6, 560.94", "cu126"),
        ("win32", "6.1, 581.15\n12.0, 581.15", "cu130"),
        ("win32", "3.5, 474.30", None),
        ("win32", "", None),
        ("linux", "6.1, 580.65.06", "cu126"),
        ("linux", "9.0, 580.65.06", None),
    ],
)
def test_torchs_build_suits_the_card(launch, platform, cards, build):
    launch.sys.platform, launch.cards, launch.torch = platform, cards, "2.13.0"
    launch.install("")
    assert [command.rpartition("+")[2] for command in launch.ran if "-m uv" in command] == [build] * bool(
        build
    )
    assert launch.ran[-1] == "-m uncomb.app.workflows.precompile"


def test_a_users_own_cuda_build_is_left_alone(launch):
    launch.sys.platform, launch.cards, launch.torch = "win32", "8.6, 581.15", "2.11.0+cu128"
    launch.install("")
    assert launch.ran[:-1] == [f"-m pip install --quiet --editable {launch.CHECKOUT}"]


def test_an_sdk_that_will_not_install_costs_only_its_driver(launch):
    launch.fails = lambda command: "harvesters" in command or f"{launch.TESTED_TORCH} --editable" in command
    launch.install("")
    done = " ".join(command for command in launch.ran if not launch.fails(command))
    assert all(words in done for words in ("numpy", "pypylon", "--no-deps --editable", "precompile"))


@pytest.mark.parametrize("remedy", ["64-bit Python 3.14", "Visual C", "characters shorter"])
def test_what_would_fail_is_named_before_anything_is_installed(launch, remedy):
    launch.sys.platform = "win32"
    if "Python" in remedy:
        launch.sys.version_info = (3, 15, 0)
    elif "Visual" in remedy:
        launch.find_library = lambda _: None
    else:
        launch.ENVIRONMENT, launch.allows_long_paths = launch.ENVIRONMENT / ("deep" * 20), lambda: False
    with pytest.raises(SystemExit, match=remedy):
        launch.install("")
    assert not launch.ran
