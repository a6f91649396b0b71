import ast
import importlib.util
import shutil
import site
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[1]
LAUNCHER = CHECKOUT / "resources" / "launch.py"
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
        cwd=LAUNCHER.parent,
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    assert (ran.returncode, ran.stdout, ran.stderr) == (130, "The light is off\n", "")


@pytest.fixture
def launcher():
    spec = importlib.util.spec_from_file_location("launch", LAUNCHER)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def launch(launcher, tmp_path):
    """The launcher on a made-up computer, which notes each command in `ran` instead of running it."""
    module = launcher
    module.ran, module.cards, module.torch, module.fails = [], "", "", lambda _: False
    module.unusable_pythons, module.has_vc_runtime = [], True

    def call(command):
        module.ran.append(" ".join(map(str, command[1:])))
        return int(module.fails(module.ran[-1]))

    def output_of(program, *arguments):
        if program == "nvidia-smi":
            return module.cards
        if arguments[1] == module.HAS_WHEELS:
            return str(program not in module.unusable_pythons)
        return "loaded" if module.has_vc_runtime else ""

    module.ENVIRONMENT, module.PYTHON = tmp_path, tmp_path / "python"
    module.TESTED_VERSIONS = Path(shutil.copy(module.TESTED_VERSIONS, tmp_path / "tested.txt"))
    module.find_library, module.allows_long_paths = str, lambda: True
    module.sys = SimpleNamespace(**vars(sys) | {"platform": "linux"})
    module.subprocess, module.output_of = SimpleNamespace(call=call), output_of
    module.signal = SimpleNamespace(signal=lambda *_: None, SIGINT=2)
    module.venv = SimpleNamespace(create=lambda *_, **__: None)
    module.installed_version = lambda _: module.torch
    module.installed_requirements = {
        "torch": ["setuptools<82", "Typing_Extensions>=4.10"],
        "uncomb": ["harvesters==1.4.3", "numpy>=2.1", "pypylon>=26.6"],
    }.get
    return module


def last_constraints(launch):
    """Returns the lines of the file that pip was last held to."""
    command = [each for each in launch.ran if "--constraint" in each][-1]
    return Path(command.split("--constraint ")[1].split(" --editable")[0]).read_text("utf-8").splitlines()


def change_tested_version(launch, library, version):
    text = launch.TESTED_VERSIONS.read_text("utf-8")
    launch.TESTED_VERSIONS.write_text(text.replace(launch.tested(library), f"{library}=={version}"), "utf-8")


def test_the_tested_versions_are_installed_once_and_again_when_they_change(launch):
    command = f"-m pip install --quiet --constraint {launch.TESTED_VERSIONS} --editable {CHECKOUT}[test]"
    launch.install("[test]")
    launch.install("[test]")
    assert launch.ran == [command]
    change_tested_version(launch, "numpy", "99")
    launch.install("[test]")
    assert launch.ran == [command] * 2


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
    launch.sys.platform, launch.cards = platform, cards
    launch.torch = launch.tested("torch").removeprefix("torch==")
    launch.install("")
    fetched = [command.rpartition("+")[2] for command in launch.ran if "-m uv" in command]
    assert fetched == ([build] if build else [])
    assert launch.ran[-1] == "-m uncomb.app.workflows.precompile"


@pytest.mark.parametrize(
    ("platform", "cards", "torch"),
    [
        ("win32", "8.6, 581.15", "2.11.0+cu128"),
        ("linux", "", "2.12.0+cu126"),  # A cluster's login node has no card.
        ("linux", "6.1, 580.65.06", "2.12.0"),
        ("linux", "", "2.12.0+rocm7.2"),
    ],
)
def test_a_users_own_gpu_build_is_held_and_chooses_what_it_requires(launch, platform, cards, torch):
    launch.sys.platform, launch.cards, launch.torch = platform, cards, torch
    launch.install("")
    assert not any("-m uv" in command for command in launch.ran)
    held, tested = set(last_constraints(launch)), set(launch.tested_pins())
    assert held - tested == {f"torch=={torch}"}
    assert tested - held == set(map(launch.tested, ("torch", "setuptools", "typing-extensions")))


@pytest.mark.parametrize(("platform", "torch"), [("win32", "2.12.0"), ("linux", "2.12.0+cpu")])
def test_a_cpu_build_gives_way_to_the_tested_version(launch, platform, torch):
    launch.sys.platform, launch.torch = platform, torch
    launch.install("")
    assert launch.tested("torch") in last_constraints(launch)


@pytest.mark.parametrize(("platform", "label"), [("win32", "+cu130"), ("linux", "")])
def test_the_launchers_own_cuda_build_follows_the_tested_version(launch, platform, label):
    launch.sys.platform, launch.cards = platform, "8.6, 581.15"
    launch.install("")
    launch.torch = launch.tested("torch").removeprefix("torch==") + label
    change_tested_version(launch, "torch", "99")
    launch.install("")
    assert "torch==99" in last_constraints(launch)


def test_an_sdk_that_will_not_install_costs_only_its_driver(launch):
    launch.fails = lambda command: "harvesters" in command or ".txt --editable" in command
    launch.install("")
    done = " ".join(command for command in launch.ran if not launch.fails(command))
    assert all(
        words in done for words in (".txt numpy", ".txt pypylon", "--no-deps --editable", "precompile")
    )


@pytest.mark.parametrize("extras", ["", "[test]"])
def test_a_failed_install_says_so_and_is_tried_again(launch, extras):
    launch.fails = lambda command: "--constraint" in command
    for _ in range(2):
        with pytest.raises(SystemExit, match="could not be installed"):
            launch.install(extras)


def test_windows_finds_a_clone_whose_path_is_outside_its_code_page(launch, monkeypatch):
    launch.sys.platform, launch.CHECKOUT = "win32", launch.ENVIRONMENT / "Łoś 李"
    source, link = launch.CHECKOUT / "build/editable", launch.ENVIRONMENT / "Lib/site-packages/_uncomb.pth"
    source.mkdir(parents=True)
    link.parent.mkdir(parents=True)
    link.write_text(str(source), "utf-8")
    shutil.copy(CHECKOUT / "pyproject.toml", launch.CHECKOUT)
    launch.install("")
    assert link.read_bytes().isascii()
    monkeypatch.setattr(sys, "path", [*sys.path])
    site.addsitedir(str(link.parent))
    assert sys.path[-1] == str(source)


@pytest.mark.parametrize(
    ("setting", "has_wheels"),
    [
        ("sys.version_info = 3, 10, 13", False),
        ("sys.version_info = 3, 11, 0", True),
        ("sys.version_info = 3, 14, 8", True),
        ("sys.version_info = 3, 15, 0", False),
        ("sys.maxsize = 2**31 - 1", False),
        ("sysconfig.get_platform = lambda: 'win-arm64'", False),
        ("sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1", False),
    ],
)
def test_which_pythons_have_wheels(launcher, setting, has_wheels):
    launcher.HAS_WHEELS = (
        f"import sys, sysconfig; sysconfig.get_config_vars(); {setting}{launcher.HAS_WHEELS}"
    )
    assert launcher.output_of(sys.executable, "-c", launcher.HAS_WHEELS) == str(has_wheels)
    assert launcher.has_wheels(sys.executable) is has_wheels


@pytest.mark.parametrize(("platform", "kind"), [("linux", ""), ("win32", "-windows-x86_64-none")])
def test_a_python_with_no_wheels_has_uv_bring_another(launch, platform, kind):
    launch.sys.platform, launch.unusable_pythons = platform, [sys.executable]
    launch.install("")
    assert launch.ran[2].startswith("-m uv venv")
    assert launch.ran[2].endswith(f"--python cpython->=3.11,<3.15{kind} {launch.ENVIRONMENT}")
    assert launch.ran[-1] == "-m uncomb.app.workflows.precompile"


@pytest.mark.parametrize(
    "remedy", ["install 64-bit Python 3.11 to 3.14", "delete that folder", "Visual C", "characters shorter"]
)
def test_what_would_fail_is_named_before_any_library_is_installed(launch, remedy):
    launch.sys.platform = "win32"
    if "Python" in remedy:
        launch.unusable_pythons, launch.fails = [sys.executable], lambda command: "uv venv" in command
    elif "delete" in remedy:
        launch.unusable_pythons = [launch.PYTHON]
    elif "Visual" in remedy:
        launch.has_vc_runtime = False
    else:
        launch.ENVIRONMENT, launch.allows_long_paths = launch.ENVIRONMENT / ("deep" * 20), lambda: False
    with pytest.raises(SystemExit, match=remedy):
        launch.install("")
    assert not any("--editable" in command for command in launch.ran)


def test_python_3_8_can_read_the_launcher():
    tree = ast.parse(LAUNCHER.read_bytes(), feature_version=(3, 8))
    imported = {name.name for node in ast.walk(tree) if isinstance(node, ast.Import) for name in node.names}
    assert imported <= sys.stdlib_module_names - {"tomllib"}


def test_the_environment_is_asked_what_it_holds(launcher):
    launcher.PYTHON = sys.executable
    assert launcher.installed_version("harvesters") == metadata.version("harvesters")
    assert launcher.installed_version("no-such-library") == ""
    required = set(map(launcher.name_in, launcher.installed_requirements("torch")))
    assert "typing-extensions" in required
    assert "pyyaml" not in required  # An extra.


def test_every_requirement_has_a_tested_version_that_meets_it(launcher):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["requires-python"] == f">={launcher.OLDEST}"
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    needed = [Requirement(line) for line in project["dependencies"] + extras if not line.startswith("uncomb")]
    versions = {}
    for pin in map(Requirement, launcher.tested_pins()):
        (exact,) = pin.specifier
        assert exact.operator == "=="
        versions.setdefault(pin.name, []).append(exact.version)

    # A library's own requirements are known if its tested version is installed. Torch's depend on its build.
    for library in metadata.distributions():
        if library.version in versions.get(canonicalize_name(library.name), ()) and library.name != "torch":
            indirect = map(Requirement, library.requires or ())
            needed += [each for each in indirect if not each.marker or each.marker.evaluate({"extra": ""})]

    unmet = [
        str(each)
        for each in needed
        if not any(map(each.specifier.contains, versions.get(canonicalize_name(each.name), ())))
    ]
    assert not unmet, "Run: bash .ci/lock"
