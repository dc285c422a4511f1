"""Builds programs outside the checkout, as a user of weft would."""

import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
CMAKE = os.environ["WEFT_CMAKE"]

README_OUTPUT = "server heard: hello\nclient heard: ping\n"

full_only = unittest.skipIf("WEFT_TEST_QUICK" in os.environ, "only in tests/run --full")


class CommandFailed(AssertionError):
    pass


def run(*command: str | Path, cwd: Path | None = None, **environment: str) -> str:
    """Gives the standard output of a command that has to succeed."""
    # A builder's own flags and repository must not reach the hosts.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not re.match(r"GIT_|CMAKE_BUILD_TYPE$|(CXX|LD)FLAGS$", name)
    }
    ended = subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True, check=False
    )
    if ended.returncode != 0:
        spelled = " ".join(map(str, command))
        raise CommandFailed(f"{spelled}: status {ended.returncode}\n{ended.stdout}{ended.stderr}")
    return ended.stdout


def readme_program(language: str = "cpp") -> str:
    text = (SOURCE / "README.md").read_text()
    [program] = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    return program


def check_python_package(python: str | Path, folder: Path, **environment: str) -> str:
    """Runs the README's program and finds Dask's entry point. Gives the package's path."""
    (folder / "hello.py").write_text(readme_program("python"))
    heard = run(python, "-B", "hello.py", cwd=folder, **environment)
    look = """import importlib.metadata, weft
[backend] = importlib.metadata.entry_points(group="distributed.comm.backends", name="weft")
print(backend.value, backend.dist.version == weft.__version__, weft.__path__[0])"""
    *found, path = run(python, "-Bc", look, cwd=folder, **environment).split()
    if (heard, found) != ("b'HELLO'\n", ["weft.dask:Backend", "True"]):
        raise CommandFailed(f"the program printed {heard!r}, and the entry point is {found}")
    return path


def configure(project: str, folder: Path, program: str, **settings: str | Path) -> Path:
    """Copies one of the projects here into `folder`, with that main.cpp. Gives its build folder."""
    shutil.copytree(HERE / project, folder, dirs_exist_ok=True)
    (folder / "main.cpp").write_text(program)
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    run(CMAKE, "-S", folder, "-B", folder / "build", "-G", "Ninja", *definitions)
    return folder / "build"


def build(folder: Path, target: str = "all") -> None:
    jobs = len(os.sched_getaffinity(0))
    run(CMAKE, "--build", folder, "--target", target, "--parallel", str(jobs))


def without(*packages: str) -> dict[str, str]:
    """Settings under which looking for one of these packages fails."""
    return {f"CMAKE_DISABLE_FIND_PACKAGE_{package}": "ON" for package in packages}


def needed_libraries(binary: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", binary, LC_ALL="C"))


def main(*tools: str) -> None:
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        print(f"skipped: there is no {', '.join(missing)}")
        sys.exit(77)
    unittest.main(verbosity=2)
