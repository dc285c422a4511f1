"""The shared library exports the whole public API, and nothing else."""

import os
import re
import unittest
from typing import NamedTuple

from hosts import SOURCE, main, run

HEADERS = re.sub(
    r"//.*", "", "".join(path.read_text() for path in (SOURCE / "include/weft").glob("*.hpp"))
)


class Symbol(NamedTuple):
    kind: str
    mangled: str
    readable: str

    def scopes(self) -> list[str]:
        """The leading parts of the qualified name, such as ["weft", "endpoint", "send"]."""
        nested = re.match(r"_Z(?:T[VIS])?NK?[RO]?(.*)", self.mangled)
        rest, parts = nested[1] if nested else "", []
        while length := re.match(r"\d+", rest):
            end = length.end() + int(length[0])
            parts.append(rest[length.end() : end])
            rest = rest[end:]
        return parts

    def is_in(self, *scopes: str) -> bool:
        return self.scopes()[: len(scopes)] == list(scopes)


def symbols(*arguments: str) -> list[Symbol]:
    def listing(*options: str) -> list[tuple[str, str]]:
        text = run("nm", "--defined-only", "--extern-only", "--no-sort", *options, *arguments)
        return re.findall(r"^[0-9a-f]+ (\w) (.*)$", text, re.M)

    pairs = zip(listing(), listing("--demangle"), strict=True)
    return [Symbol(kind, mangled, readable) for (kind, mangled), (_, readable) in pairs]


def is_public(symbol: Symbol) -> bool:
    return symbol.is_in("weft") and not symbol.is_in("weft", "detail")


class Exports(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls) -> None:
        cls.exported = symbols("--dynamic", os.environ["WEFT_SHARED"])
        cls.defined = symbols(os.environ["WEFT_STATIC"])

    def assert_exported(self, wanted: list[Symbol]) -> None:
        self.assertTrue(wanted)
        names = {symbol.mangled for symbol in self.exported}
        self.assertEqual([each.readable for each in wanted if each.mangled not in names], [])

    def test_nothing_of_another_library_is_exported(self) -> None:
        others = [each.readable for each in self.exported if not each.is_in("weft")]
        # tests/c compares the C interface's with their header.
        self.assertEqual([name for name in others if not name.startswith("weft_")], [])

    def test_no_template_is_exported_for_an_internal_type_or_one_of_cafs(self) -> None:
        weak = [each.readable for each in self.exported if each.kind != "T"]
        self.assertEqual([name for name in weak if re.search(r"\b(weft::detail|caf)::", name)], [])

    def test_each_export_is_named_in_a_public_header(self) -> None:
        words = set(re.findall(r"\w+", HEADERS))
        unknown = [each.readable for each in self.exported if not words.issuperset(each.scopes())]
        self.assertEqual(unknown, [])

    def test_the_exported_details_are_those_that_public_headers_declare(self) -> None:
        blocks = "".join(re.findall(r"^namespace detail \{(.*?)^\} $", HEADERS, re.M | re.S))
        declared = re.findall(r"^\S.* (\w+)\([^{;]*\)(?: noexcept)?;", blocks, re.M)
        exported = [each.scopes()[2] for each in self.exported if each.is_in("weft", "detail")]
        self.assertTrue(declared)
        self.assertCountEqual(exported, declared)

    def test_each_public_function_is_exported(self) -> None:
        strong = [each for each in self.defined if each.kind in "TDBR"]
        self.assert_exported([each for each in strong if is_public(each)])

    def test_each_instance_of_a_template_that_headers_only_declare_is_exported(self) -> None:
        # These are weak symbols, like the inline functions that hosts compile for themselves.
        names = set(re.findall(r"^ *template <.*>\n[^{;]*? (\w+)\([^;]*\) const;", HEADERS, re.M))
        self.assertLessEqual({"read", "compare_swap"}, names)
        # A type may have a function's name, as ask::atomic has.
        functions = (each for each in self.defined if each.readable.endswith(") const"))
        instances = [each for each in filter(is_public, functions) if each.scopes()[-1] in names]
        self.assertEqual({each.scopes()[-1] for each in instances}, names)
        self.assert_exported(instances)


if __name__ == "__main__":
    main("nm")
