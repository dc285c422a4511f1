"""FindCAF.cmake accepts the CAF of this build, and refuses a copy whose workings have changed."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from hosts import CMAKE, SOURCE, CommandFailed, main, run

CHECKING = "Checking that weft compiles with CAF"
REFUSAL = r"weft cannot compile with the CAF in .*works with the releases 0\.17 and 1\.1"

# As CAF defines its target when it is a subproject. Nothing is ever built.
SUBPROJECT = """
add_library(libcaf_core library.cpp)
add_library(CAF::core ALIAS libcaf_core)
target_include_directories(libcaf_core PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
"""
# As its CMake config does.
IMPORTED = """
add_library(CAF::core INTERFACE IMPORTED)
target_include_directories(CAF::core INTERFACE "${PROJECT_SOURCE_DIR}/include")
"""


class CafCheck(unittest.TestCase):
    def setUp(self) -> None:
        self.top = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="weft-caf-")))
        for folder in os.environ["WEFT_CAF_HEADERS"].split(":"):
            if Path(folder, "caf").is_dir():
                shutil.copytree(Path(folder, "caf"), self.top / "include/caf", dirs_exist_ok=True)
        (self.top / "library.cpp").touch()

    def change_how_actors_are_resumed(self) -> None:
        """As CAF's main branch does. The version number stays."""
        header = self.top / "include/caf/resumable.hpp"
        text, changes = re.subn(r"\bresume_result resume\(", "void resume(", header.read_text())
        self.assertEqual(changes, 1)
        header.write_text(text)

    def configure_host(self, caf_target: str) -> str:
        (self.top / "CMakeLists.txt").write_text(
            f"""cmake_minimum_required(VERSION 3.25)
project(host CXX)
{caf_target}
list(PREPEND CMAKE_MODULE_PATH "{SOURCE}/cmake")
find_package(CAF 0.17 REQUIRED)
"""
        )
        return run(CMAKE, "-S", self.top, "-B", self.top / "build", "-G", "Ninja")

    def test_a_subproject_is_checked_once_and_again_when_its_headers_change(self) -> None:
        self.assertIn(CHECKING, self.configure_host(SUBPROJECT))
        self.assertNotIn(CHECKING, self.configure_host(SUBPROJECT))
        self.change_how_actors_are_resumed()
        with self.assertRaisesRegex(CommandFailed, REFUSAL):
            self.configure_host(SUBPROJECT)

    def test_an_imported_caf_is_refused_at_every_attempt(self) -> None:
        self.change_how_actors_are_resumed()
        for _ in range(2):
            with self.assertRaisesRegex(CommandFailed, REFUSAL):
                self.configure_host(IMPORTED)

    def test_weft_itself_refuses_such_a_caf_that_has_no_cmake_config(self) -> None:
        self.change_how_actors_are_resumed()
        (self.top / "lib").mkdir()
        (self.top / "lib/libcaf_core.so").touch()
        settings = (
            f"-DCAF_ROOT={self.top}",
            # An installed CAF 1.x would come first.
            f"-DCMAKE_FIND_ROOT_PATH={self.top}",
            "-DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY",
        )
        with self.assertRaisesRegex(CommandFailed, REFUSAL):
            run(CMAKE, "-S", SOURCE, "-B", self.top / "build", "-G", "Ninja", *settings)


if __name__ == "__main__":
    main("ninja")
