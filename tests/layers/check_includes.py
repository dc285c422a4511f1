"""Fails if an include goes up the order of the layers, or if folders include each other in a cycle.

    check_includes.py [ROOT]

Each folder and each subfolder counts as one unit, so `transport` and `transport/tcp` are two.
"""

import graphlib
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# From the bottom up. The first has the public headers, whose value types every layer may use.
LAYERS = (
    "include", "base", "metrics", "memreg", "transport", "runtime", "actors", "api", "services",
    "bindings", "cli",
)
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


class Include(NamedTuple):
    """One line that includes a file of the project. Both paths are relative to the root."""

    source: Path
    line: int
    text: str
    target: Path

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: {self.text}"


# The include lines that lead from one folder to another.
Edges = dict[tuple[Path, Path], list[Include]]


def resolve(root: Path, source: Path, name: str, quoted: bool) -> Path | None:
    """The file that the compiler would find, or nothing if that file is in no layer."""
    beside = [source.parent] if quoted else []
    for folder in (*beside, Path(), Path("include")):
        target = Path(os.path.normpath(folder / name))
        if (root / target).is_file() and target.parts[0] in LAYERS:
            return target
    return None


def includes(root: Path) -> Iterator[Include]:
    for layer in LAYERS:
        for path in sorted((root / layer).rglob("*.[ch]pp")):
            source = path.relative_to(root)
            for line, text in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
                if found := INCLUDE.match(text):
                    if target := resolve(root, source, found[2], quoted=found[1] == '"'):
                        yield Include(source, line, text.strip(), target)


def height(path: Path) -> int:
    return LAYERS.index(path.parts[0])


def cycles(edges: Edges) -> Iterator[str]:
    """Describes a cycle, drops its thinnest edge and looks again, so one run shows every knot."""
    left = dict(edges)
    while True:
        sorter: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
        for including, included in left:
            sorter.add(included, including)
        try:
            sorter.prepare()
            return
        except graphlib.CycleError as error:
            folders: list[Path] = error.args[1]
        steps = list(itertools.pairwise(folders))
        lines = "".join(f"\n  {each}" for step in steps for each in left[step])
        yield f"include cycle: {' -> '.join(map(str, folders))}{lines}"
        del left[min(steps, key=lambda step: len(left[step]))]


def problems(root: Path) -> list[str]:
    found = [f"there is no folder {name}" for name in LAYERS if not (root / name).is_dir()]
    edges: Edges = {}
    for each in includes(root):
        if height(each.target) > height(each.source):
            found.append(f"{each.source.parts[0]} is below {each.target.parts[0]}\n  {each}")
        if each.source.parent != each.target.parent:
            edges.setdefault((each.source.parent, each.target.parent), []).append(each)
    return [*found, *cycles(edges)]


def main(arguments: list[str]) -> int:
    found = problems(Path(arguments[0]) if arguments else Path(__file__).resolve().parents[2])
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
