"""The sizes and member offsets of the types that weft's headers define, from debug information."""

import re
from pathlib import Path

from hosts import run

ENTRY = re.compile(r" <(\d+)><\w+>: Abbrev Number: \d+(?: \(DW_TAG_(\w+)\))?")
ATTRIBUTE = re.compile(r"\s+<\w+>\s+DW_AT_(\w+)\s*: (?:\(.*?\): )?(.*)")
# Templates are laid out only where they are used.
SOURCE = """
#include <weft/config.hpp>
#include <weft/weft.hpp>
static_assert(sizeof(weft::pending<void>) + sizeof(weft::pending<weft::parcel>::awaiter) != 0);
auto shared_contents(const weft::batch<weft::delivered_message>& batch) { return batch.items(); }
"""


def layouts(compiler: str, headers: Path, folder: Path) -> dict[str, str]:
    """By qualified name: a type's size, a member's offset, or an enumerator's value."""
    source, compiled = folder / "layouts.cpp", folder / "layouts.o"
    source.write_text(SOURCE)
    every_type = ("-g", "-fno-eliminate-unused-debug-types", "-femit-class-debug-always")
    run(compiler, "-std=c++20", *every_type, f"-I{headers}", "-c", source, "-o", compiled)
    found: dict[str, str] = {}
    scope: list[str] = []
    for line in run("readelf", "--debug-dump=info", compiled, LC_ALL="C").splitlines():
        if entry := ENTRY.match(line):
            depth, tag = int(entry[1]), entry[2]
            scope[depth:] = [""]
        elif attribute := ATTRIBUTE.match(line):
            name, value = attribute.groups()
            if name == "name":
                scope[-1] = value
            elif scope[1:2] == ["weft"] and all(scope[1:]) and is_layout(tag, name):
                found["::".join(scope[1:])] = value
    return found


def is_layout(tag: str, attribute: str) -> bool:
    if attribute == "const_value":
        return tag == "enumerator"
    return attribute in ("byte_size", "data_member_location") and not tag.endswith("pointer_type")
