"""C programs, built outside the checkout with gcc and pkg-config alone, under AddressSanitizer."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from header import FUNCTIONS, binary_form
from hosts import CMAKE, SOURCE, main, run

HERE = Path(__file__).resolve().parent
FLAGS = "-std=c11 -pedantic -Wall -Wextra -Werror -g -fsanitize=address,undefined"
FLAGS += " -fno-sanitize-recover=all"

HANDLES = ("config", "runtime", "endpoint", "queue", "canceller", "region", "grant", "transfer")
MAY_BE_NULL = re.compile(
    r"\w+ (options|pattern|source|worked)|weft_\w+_free .*|weft_runtime_start config"
    r"|weft_listen bound|weft_(config_set_log|on_accept|endpoint_set_context) context"
)


def good_argument(function, kind, name):
    noun = re.sub(r"const |weft_|\*", "", kind)
    if kind.endswith("**") or kind in ("void*", "const void*"):
        return "(void*)scratch"
    if noun in HANDLES or noun == "target":
        return f"a_{noun}"
    if noun == "entry":
        return "a_message" if name == "entry" else f"a_{name}"
    if noun in ("option", "tag_pattern") or noun.endswith("callback"):
        return "NULL"
    if noun in ("descriptor", "part"):
        return f"&a_{noun}"
    if kind == "const char*":
        return '"127.0.0.1:0"'
    if kind.endswith("*"):
        return "(void*)scratch"
    if function.name == "weft_listen":
        return "WEFT_ADDRESS_BYTES"
    if function.name == "weft_endpoint_text":
        return "WEFT_INFO_STATUS"
    return "0" if name == "shard" else "1"


def wrong_pointers():
    """Calls with one pointer that is NULL, or is a handle of another type."""
    for function in (each for each in FUNCTIONS if each.result == "weft_status"):
        good = [good_argument(function, *each) for each in function.parameters]
        for index, (kind, name) in enumerate(function.parameters):
            wrong = {}
            if kind.endswith("*") and not MAY_BE_NULL.fullmatch(f"{function.name} {name}"):
                wrong["NULL"] = "NULL"
            if good[index][2:] in HANDLES:
                wrong["(void*)a_call"] = "handle of that type"
            elif kind.endswith("weft_entry*"):
                wrong["(void*)a_queue"] = "not one that weft made"
            for value, words in wrong.items():
                arguments = ", ".join([*good[:index], value, *good[index + 1 :]])
                yield f'REFUSED({function.name}({arguments}), "{words}");\n'


class Interface(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="weft-c-")))
        for component in ("library", "development"):
            where = ("--prefix", cls.folder, "--component", component)
            run(CMAKE, "--install", os.environ["WEFT_BUILD"], *where)
        [cls.library] = cls.folder.rglob("libweft.so")

    def build(self, source):
        line = f'gcc {FLAGS} -I. "$0" -o program $(pkg-config --cflags --libs weft)'
        paths = {"PKG_CONFIG_LIBDIR": str(self.library.parent / "pkgconfig")}
        run("sh", "-ec", line, source, cwd=self.folder, **paths)

    def execute(self, *arguments):
        # GCC 12's sanitizers cannot start under the wider address randomisation of recent kernels.
        steady = (
            ("setarch", "-R") if subprocess.run(["setarch", "-R", "true"]).returncode == 0 else ()
        )
        command = (*steady, self.folder / "program", *arguments)
        return run(*command, LD_LIBRARY_PATH=str(self.library.parent))

    def test_the_binary_form_is_the_frozen_one(self):
        frozen = set((HERE / "frozen.txt").read_text().splitlines())
        present = set(binary_form())
        self.assertEqual(sorted(frozen - present), [], "these are released, and must never change")
        self.assertEqual(sorted(present - frozen), [], "add these to frozen.txt")

    def test_the_library_exports_the_headers_functions_and_no_other(self):
        exported = re.findall(r" T (weft_\w+)", run("nm", "--dynamic", self.library))
        self.assertCountEqual(exported, [each.name for each in FUNCTIONS])

    def test_the_statuses_are_the_error_codes(self):
        codes = re.findall(
            r"^  (\w+) = (\d+),", (SOURCE / "include/weft/error.hpp").read_text(), re.M
        )
        wanted = [f"WEFT_E_{name.upper()} {number}" for name, number in codes[1:]]
        self.assertEqual([each for each in binary_form() if each.startswith("WEFT_E_")], wanted)

    def test_every_operation_is_exchanged_with_a_cpp_node(self):
        self.build(HERE / "exchange.c")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([os.environ["WEFT_NODE"]], **pipes) as node:
            address = node.stdout.readline().strip()
            for transport in ("shm", "tcp"):
                for threading in ("own_threads", "host_first"):
                    with self.subTest(transport=transport, threading=threading):
                        self.assertEqual(
                            self.execute(address, transport, threading), "all is well\n"
                        )
        self.assertEqual(node.returncode, 0)

    def test_a_null_or_wrong_argument_is_an_error_and_has_no_effect(self):
        calls = list(wrong_pointers())
        self.assertGreater(len(calls), 2 * len(FUNCTIONS))
        (self.folder / "wrong_pointers.inc").write_text("".join(calls))
        self.build(HERE / "misuse.c")
        self.assertEqual(self.execute(), "all is well\n")

    def test_the_manuals_programs_and_the_example_run(self):
        blocks = re.findall(r"^```c\n(.*?)^```", (SOURCE / "docs/c.md").read_text(), re.M | re.S)
        self.assertTrue(blocks)
        for text in (*blocks, (SOURCE / "examples/c/counter.c").read_text()):
            (self.folder / "snippet.c").write_text(text)
            self.build("snippet.c")
            self.assertTrue(self.execute())


if __name__ == "__main__":
    main("gcc", "nm", "pkg-config")
