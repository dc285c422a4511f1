"""This build against the first release, which it builds from the repository's history."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from hosts import CMAKE, HERE, README_OUTPUT, SOURCE, CommandFailed, build, main, run
from layouts import layouts

RELEASE = "257069a"
CXX = os.environ["CXX"]


def has_history() -> bool:
    try:
        run("git", "cat-file", "-e", f"{RELEASE}^{{commit}}", cwd=SOURCE)
    except CommandFailed:
        return False
    return True


class Install:
    def __init__(self, built: Path, prefix: Path) -> None:
        run(CMAKE, "--install", built, "--prefix", prefix)
        self.prefix = prefix
        [self.library] = prefix.glob("lib*/**/libweft.so")

    def compile(self, source: Path, *libraries: str) -> Path:
        program = self.prefix / source.stem
        paths = (f"-I{self.prefix}/include", f"-I{HERE.parent}", f"-L{self.library.parent}")
        run(CXX, "-std=c++20", source, "-o", program, *paths, "-lweft", *libraries)
        return program

    def environment(self, **settings: str) -> dict[str, str]:
        return {"LD_LIBRARY_PATH": str(self.library.parent), **settings}

    def soname(self) -> str:
        dynamic = run("readelf", "--dynamic", self.library, LC_ALL="C")
        return re.findall(r"\(SONAME\).*\[(.*)\]", dynamic)[0]

    def symbols(self) -> set[str]:
        """But for weak ones, which are inline functions that the compiler happened to keep."""
        listed = run("nm", "--dynamic", "--defined-only", self.library).splitlines()
        return {name for _, kind, name in map(str.split, listed) if kind not in "WVu"}


# A program, and the library that it runs with.
End = tuple[Path, Install]


class FirstRelease(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.top = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="weft-release-")))
        cls.source = cls.top / "source"
        cls.source.mkdir()
        run("git", "archive", "--output", cls.top / "source.tar", RELEASE, cwd=SOURCE)
        run("tar", "--extract", "--file", cls.top / "source.tar", cwd=cls.source)
        settings = ["BUILD_TESTS=OFF", "BUILD_COMMAND=OFF"]
        run(
            CMAKE, "-S", cls.source, "-B", cls.top / "build", "-G", "Ninja",
            "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-Og",
            f"-DCAF_DIR={os.environ['WEFT_CAF_DIR']}", *(f"-DWEFT_{each}" for each in settings),
        )
        build(cls.top / "build")
        cls.old = Install(cls.top / "build", cls.top / "old")
        cls.new = Install(Path(os.environ["WEFT_BUILD"]), cls.top / "new")
        cls.peers = {each: each.compile(HERE / "mixed_peer.cpp") for each in (cls.old, cls.new)}

    def converse(self, script: str, server: End, client: End, **settings: str) -> None:
        with subprocess.Popen(
            ["timeout", "120", server[0], script, "serve"],
            env=os.environ | server[1].environment(**settings),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as serving:
            address = serving.stdout.readline().strip()
            environment = client[1].environment(**settings)
            said = run("timeout", "120", client[0], script, address, **environment)
        self.assertEqual(said, f"passed on {settings['WEFT_CFG_TRANSPORTS']}\n")
        self.assertEqual(serving.returncode, 0)

    def converse_every_way(self, script: str, **settings: str) -> None:
        key = {"WEFT_CFG_DOMAIN_AUTH_KEY": "a-key-for-the-tests-0123456789abcdef"}
        ends = [(program, install) for install, program in self.peers.items()]
        cases = itertools.product(itertools.permutations(ends), ("shm", "tcp"), ({}, key))
        for (server, client), transport, proof in cases:
            with self.subTest(server=server[1].prefix.name, transport=transport, keyed=bool(proof)):
                chosen = {"WEFT_CFG_TRANSPORTS": transport, **proof, **settings}
                self.converse(script, server, client, **chosen)

    def test_every_operation_works_both_ways_round_through_cuts(self) -> None:
        self.converse_every_way("operations")

    def test_unexpected_messages_over_the_budget_wait_in_line_both_ways_round(self) -> None:
        self.converse_every_way("unexpected", WEFT_CFG_RECEIVE_BUDGET_BYTES=str(256 << 10))

    def test_the_releases_programs_still_build_and_run(self) -> None:
        readme = (self.source / "README.md").read_text()
        [program] = re.findall(r"^```cpp\n(.*?)^```", readme, re.M | re.S)
        (self.top / "readme.cpp").write_text(program)
        built = self.new.compile(self.top / "readme.cpp")
        self.assertEqual(run(built, **self.new.environment()), README_OUTPUT)
        for name in ("epoll_service", "key_value_cache", "actor_service"):
            caf = ["-lcaf_core"] if name == "actor_service" else []
            if not caf or not os.environ["WEFT_CAF_DIR"]:
                built = self.new.compile(self.source / "examples" / f"{name}.cpp", *caf)
                run("timeout", "60", built, **self.new.environment())

    def test_what_is_new_falls_back_or_is_unsupported(self) -> None:
        server, client = ((self.peers[each], each) for each in (self.old, self.new))
        for transport in ("shm", "tcp"):
            with self.subTest(transport):
                self.converse("newer", server, client, WEFT_CFG_TRANSPORTS=transport)

    def test_the_soname_has_changed_if_and_only_if_a_layout_or_a_symbol_has(self) -> None:
        old, new = (layouts(CXX, each.prefix / "include", self.top) for each in self.peers)
        self.assertIn("weft::runtime_options::window_bytes", old)
        self.assertIn("weft::batch<weft::delivered_message>::contents::seen", old)
        broken = {name for name, was in old.items() if new.get(name) != was}
        broken |= self.old.symbols() - self.new.symbols()
        self.assertEqual(self.old.soname() != self.new.soname(), bool(broken), sorted(broken))

    def test_installing_the_packages_leaves_the_releases_library_in_place(self) -> None:
        root = self.top / "root"
        (root / "var/lib/dpkg").mkdir(parents=True)
        for built in (self.top / "build", Path(os.environ["WEFT_BUILD"])):
            made = self.top / "packages" / built.name
            run(os.environ["WEFT_CPACK"], "-B", made, cwd=built)
            # Unpacking runs none of the packages' scripts.
            forced = "--force-not-root,bad-path,depends"
            dpkg = ("dpkg", f"--root={root}", f"--log={root}/log", forced)
            run(*dpkg, "--unpack", *made.glob("*.deb"))
        for install in (self.old, self.new):
            [library] = root.rglob(install.soname())
            self.assertTrue(library.resolve().is_file())
        self.assertTrue((root / "usr/include/weft/transfer.hpp").is_file())


if __name__ == "__main__":
    if not has_history():
        print(f"skipped: this is not a git checkout that has commit {RELEASE}")
        sys.exit(77)
    main("dpkg", "dpkg-shlibdeps", "file", "ninja", "nm", "readelf")
