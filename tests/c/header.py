"""Reads <weft/weft.h>: its functions, and the lines that describe its binary form."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from hosts import SOURCE, run

INCLUDE = SOURCE / "include"
TEXT = " ".join(re.sub(r"/\*.*?\*/", "", (INCLUDE / "weft/weft.h").read_text(), flags=re.S).split())


class Function(NamedTuple):
    result: str
    name: str
    parameters: list[tuple[str, str]]  # The type and the name.


def parameters(text):
    return [] if text == "void" else [tuple(each.rsplit(" ", 1)) for each in text.split(", ")]


FUNCTIONS = [
    Function(result, name, parameters(rest))
    for result, name, rest in re.findall(
        r"(weft_status|bool|const char\*) (weft_\w+)\(([^)]*)\);", TEXT
    )
]


def binary_form():
    """One fact to a line. A struct's size is a fact, except that weft_entry may grow at its end."""

    def types(listed):
        return ", ".join(kind for kind, _ in listed)

    facts = [f"{each.result} {each.name}({types(each.parameters)})" for each in FUNCTIONS]
    for result, name, rest in re.findall(r"typedef (\w+) \(\*(\w+)\)\(([^)]*)\);", TEXT):
        facts.append(f"typedef {result} (*{name})({types(parameters(rest))})")
    facts += [f"typedef {each}" for each in re.findall(r"typedef (\w+ \w+);", TEXT)]
    measured = {name: name for name in re.findall(r"(WEFT_\w+) = \d", TEXT) + ["WEFT_FOREVER"]}
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", TEXT):
        if struct != "weft_entry":
            measured[f"sizeof {struct}"] = f"sizeof({struct})"
        for kind, member in re.findall(r" ?([^;]+) (\w+)(?:\[\d+\])?;", body):
            measured[f"{kind} {struct}.{member} at"] = f"offsetof({struct}, {member})"
    prints = (f'printf("{fact} %ju\\n", (uintmax_t){value});' for fact, value in measured.items())
    with tempfile.TemporaryDirectory(prefix="weft-abi-") as folder:
        program = Path(folder, "facts.c")
        program.write_text(
            f"#include <stdio.h>\n#include <weft/weft.h>\nint main() {{{''.join(prints)}}}"
        )
        run("gcc", f"-I{INCLUDE}", program, "-o", "facts", cwd=Path(folder))
        return facts + run(Path(folder, "facts")).splitlines()
