"""Every C++ block of the README and docs/ compiles, and each whole program runs.

A block with `int main` is a program. Any other is a fragment: the body of a function, which may use
the names in context.hpp.
"""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
LIBRARY = Path(os.environ["WEFT_SHARED"])
PATIENCE_S = 120

BLOCK = re.compile(r"^[ \t]*```(?:cpp|c\+\+)(?: .*)?\n((?:.*\n)*?)[ \t]*```", re.MULTILINE)
INCLUDE = re.compile(r"^[ \t]*#include\b.*", re.MULTILINE)

COMPILER = [os.environ["CXX"], "-std=c++20", "-Wall", "-Wextra", "-Werror"]
COMPILER += [f"-I{each}" for each in os.environ["WEFT_INCLUDE_FOLDERS"].split(":") if each]
# A fragment may name a value and leave its use to the reader. It may not discard a result.
FRAGMENT_FLAGS = [
    "-Wno-unused-variable",
    "-Wno-unused-but-set-variable",
    "-Wno-unused-parameter",
    "-Wno-subobject-linkage",  # GCC takes what follows a #line for a header.
]


class Snippet(NamedTuple):
    page: Path
    line: int
    text: str

    def is_program(self) -> bool:
        return re.search(r"\bint main\b", self.text) is not None

    def located(self, code: str, offset: int = 0) -> str:
        """Makes the compiler name the page, and the line of the character at `offset`."""
        line = self.line + self.text.count("\n", 0, offset)
        return f'#line {line} "{self.page}"\n{code}\n'

    def as_function(self, name: str) -> str:
        includes = (self.located(each[0], each.start()) for each in INCLUDE.finditer(self.text))
        is_coroutine = re.search(r"\bco_(await|return)\b", self.text) is not None
        result = "weft::task<>" if is_coroutine else "void"
        body = self.located(INCLUDE.sub("", self.text)) + ("co_return;" if is_coroutine else "")
        return f"{''.join(includes)}namespace manual {{\n{result} {name}() {{\n{body}}}\n}}\n"


def snippets() -> list[Snippet]:
    found = []
    for page in (SOURCE / "README.md", *sorted((SOURCE / "docs").rglob("*.md"))):
        text = page.read_text()
        for block in BLOCK.finditer(text):
            found.append(Snippet(page, text.count("\n", 0, block.start(1)) + 1, block[1]))
    return found


class Snippets(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="weft-docs-")))

    def expect_success(self, *command: str | Path) -> None:
        ended = subprocess.run(
            command,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_S,
        )
        if ended.returncode != 0:
            self.fail(f"{command[0]}: status {ended.returncode}\n{ended.stdout}")

    def compile(self, code: str, *arguments: str | Path) -> None:
        (self.folder / "snippet.cpp").write_text(code)
        self.expect_success(*COMPILER, "snippet.cpp", *arguments)

    def test_every_fragment_compiles(self) -> None:
        fragments = [each for each in snippets() if not each.is_program()]
        self.assertTrue(fragments)
        functions = (each.as_function(f"fragment_{index}") for index, each in enumerate(fragments))
        context = ("-include", HERE / "context.hpp")
        self.compile("".join(functions), "-fsyntax-only", *context, *FRAGMENT_FLAGS)

    def test_every_program_builds_and_succeeds(self) -> None:
        programs = [each for each in snippets() if each.is_program()]
        self.assertTrue(programs)
        linking = (LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-pthread")
        for program in programs:
            with self.subTest(f"{program.page}:{program.line}"):
                self.compile(program.located(program.text), "-o", "program", *linking)
                self.expect_success("./program")


if __name__ == "__main__":
    unittest.main(verbosity=2)
