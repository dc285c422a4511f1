"""check_includes.py on small trees with known faults."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import check_includes


class Check(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="weft-layers-")))
        for layer in check_includes.LAYERS:
            (self.root / layer).mkdir()

    def write(self, name: str, *included: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text("".join(f"#include {each}\n" for each in included))

    def check(self, status: int) -> str:
        command = (sys.executable, check_includes.__file__, str(self.root))
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual((ended.returncode, ended.stderr), (status, ""), ended.stdout)
        return ended.stdout

    def test_includes_that_go_down_or_stay_in_their_folder_pass(self) -> None:
        self.write("include/weft/error.hpp", "<string>")
        self.write("base/a.hpp", "<weft/error.hpp>", '"b.hpp"')
        self.write("base/b.hpp", '"base/a.hpp"')
        self.write("transport/link.hpp", '"base/a.hpp"')
        self.write("transport/tcp/port.cpp", '"transport/link.hpp"')
        self.assertEqual(self.check(0), "")

    def test_a_cycle_of_subfolders_fails_with_its_lines_though_no_file_is_in_a_cycle(self) -> None:
        for folder, following in ("ab", "bc", "ca"):
            self.write(f"runtime/{folder}/x.hpp")
            self.write(f"runtime/{folder}/x.cpp", "<vector>", f'"runtime/{following}/x.hpp"')
        said = self.check(1)
        self.assertIn("runtime/a -> runtime/b", said)
        for folder, following in ("ab", "bc", "ca"):
            self.assertIn(f'runtime/{folder}/x.cpp:2: #include "runtime/{following}/x.hpp"', said)

    def test_a_cycle_between_a_folder_and_its_subfolder_fails_however_it_is_spelled(self) -> None:
        self.write("actors/tree.hpp", '"core/actor.hpp"')
        for spelling in ('"actors/tree.hpp"', "<actors/tree.hpp>", '"../tree.hpp"'):
            with self.subTest(spelling):
                self.write("actors/core/actor.hpp", spelling)
                self.assertIn("include cycle", self.check(1))

    def test_one_run_shows_separate_cycles(self) -> None:
        for folder, following in ("ab", "ba", "cd", "dc"):
            self.write(f"runtime/{folder}/x.hpp", f'"runtime/{following}/x.hpp"')
        self.assertEqual(self.check(1).count("include cycle"), 2)

    def test_an_include_that_goes_up_fails_without_a_cycle(self) -> None:
        self.write("actors/actor.hpp")
        self.write("runtime/shard/loop.cpp", '"actors/actor.hpp"')
        line = 'runtime/shard/loop.cpp:1: #include "actors/actor.hpp"'
        self.assertEqual(self.check(1), f"runtime is below actors\n  {line}\n")

    def test_a_public_header_may_not_include_a_private_one(self) -> None:
        self.write("base/text.hpp")
        self.write("include/weft/error.hpp", '"base/text.hpp"')
        self.assertIn("include is below base", self.check(1))

    def test_a_renamed_layer_does_not_go_unchecked(self) -> None:
        (self.root / "api").rename(self.root / "interface")
        self.assertEqual(self.check(1), "there is no folder api\n")


if __name__ == "__main__":
    unittest.main(verbosity=2)
