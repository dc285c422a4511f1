"""weft as a subproject, fetched from a git repository that holds the sources as they are now."""

import json
import os
import shutil
import tempfile
import unittest
from pathlib import Path

from hosts import (
    CMAKE,
    README_OUTPUT,
    SOURCE,
    CommandFailed,
    build,
    configure,
    main,
    readme_program,
    run,
    without,
)


def not_sources(folder: str, names: list[str]) -> list[str]:
    """Hidden files, and build folders wherever they are."""
    return [
        name
        for name in names
        if name.startswith(".")
        or name in ("build", "CMakeFiles")
        or Path(folder, name, "CMakeCache.txt").exists()
    ]


def publish(repository: Path) -> str:
    shutil.copytree(SOURCE, repository, symlinks=True, ignore=not_sources)
    git = ("git", "-c", "user.name=test", "-c", "user.email=")
    for step in ("init --initial-branch=main", "add --all", "commit --message=sources"):
        run(*git, *step.split(), cwd=repository, GIT_CONFIG_GLOBAL=os.devnull)
    return repository.as_uri()


class Subproject(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.top = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="weft-fetch-")))
        cls.built = configure(
            "fetched",
            cls.top / "host",
            readme_program(),
            WEFT_URL=publish(cls.top / "weft"),
            CAF_DIR=os.environ["WEFT_CAF_DIR"],
            **without("CLI11", "nlohmann_json"),
        )
        build(cls.built)

    def test_the_readmes_program_runs(self) -> None:
        self.assertEqual(run(self.built / "host"), README_OUTPUT)

    def test_the_host_gets_no_tests_and_installs_nothing_of_wefts(self) -> None:
        listing = run(Path(CMAKE).with_name("ctest"), "--show-only=json-v1", cwd=self.built)
        self.assertEqual(json.loads(listing)["tests"], [])
        run(CMAKE, "--install", self.built, "--prefix", self.top / "prefix")
        self.assertFalse((self.top / "prefix").exists())

    def test_the_host_cannot_include_a_private_header(self) -> None:
        for layer in ("actors", "api", "base", "runtime"):
            with self.subTest(layer), self.assertRaisesRegex(CommandFailed, f"error: .?{layer}/"):
                build(self.built, f"includes_{layer}")


if __name__ == "__main__":
    main("git", "ninja")
