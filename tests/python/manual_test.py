"""The manual's programs and the examples run, and all that is public has a docstring."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from nodes import PATIENCE_S

import weft

SOURCE = Path(__file__).resolve().parents[2]
PROGRAMS = {
    f"{page.name}:{number}": text
    for page in (SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md")))
    for number, text in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    )
} | {path.name: path.read_text() for path in (SOURCE / "examples/python").glob("*.py")}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs(name, tmp_path, own_network):
    (tmp_path / "program.py").write_text(PROGRAMS[name])
    ended = subprocess.run(
        [sys.executable, "program.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_S,
    )
    assert ended.returncode == 0 and ended.stdout, ended.stderr


def test_all_that_is_public_has_a_docstring():
    public = [each for each in map(vars(weft).get, weft.__all__) if inspect.isclass(each)]
    members = [
        (f"{kind.__name__}.{name}", member)
        for kind in public
        for name, member in vars(kind).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property))
    ]
    assert len(members) > 50
    assert [name for name, each in [*zip(public, public), *members] if not each.__doc__] == []
