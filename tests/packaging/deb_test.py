"""The Debian packages, unpacked into a folder and never installed, and hosts built on them."""

import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

from hosts import (
    CMAKE,
    README_OUTPUT,
    SOURCE,
    CommandFailed,
    build,
    check_python_package,
    configure,
    full_only,
    main,
    needed_libraries,
    readme_program,
    run,
    without,
)

VERSION = os.environ["WEFT_VERSION"]
DEBIAN_VERSION = f"{VERSION}-1"
SOVERSION = os.environ["WEFT_SOVERSION"]
SONAME = f"libweft.so.{SOVERSION}"
LIBRARY_PACKAGE = f"libweft{SOVERSION}"
PACKAGES = (LIBRARY_PACKAGE, "weft-tools", "weft-libfabric", "python3-weft")
PRIVATE_PACKAGES = ("Boost", "CAF", "fmt", "IBVerbs", "OpenSSL", "prometheus-cpp", "tomlplusplus")


def field(package: Path, name: str) -> list[str]:
    value = run("dpkg-deb", "--field", package, name).strip()
    return value.split(", ") if value else []


def files(package: Path) -> set[str]:
    """With links, and without folders."""
    lines = run("dpkg-deb", "--contents", package).splitlines()
    return {Path(line.split()[5]).name for line in lines if not line.startswith("d")}


class Packages(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        top = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="weft-deb-")))
        run(os.environ["WEFT_CPACK"], "-B", top, cwd=Path(os.environ["WEFT_BUILD"]))
        cls.packages = {field(each, "Package")[0]: each for each in top.glob("*.deb")}
        for package in cls.packages.values():
            run("dpkg-deb", "-x", package, top / "root")
        cls.prefix = top / "root/usr"
        [library] = cls.prefix.rglob(SONAME)
        cls.libraries = library.parent

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="weft-host-")))

    def host(self, program: str, **settings: str) -> Path:
        settings["CMAKE_PREFIX_PATH"] = str(self.prefix)
        built = configure("installed", self.folder, program, **settings)
        self.assertIn(f"weft_DIR:PATH={self.prefix}", (built / "CMakeCache.txt").read_text())
        build(built)
        return built / "host"

    def shell(self, line: str) -> str:
        paths = {
            "PKG_CONFIG_LIBDIR": str(self.libraries / "pkgconfig"),
            "LD_LIBRARY_PATH": str(self.libraries),
        }
        return run("sh", "-ec", line, cwd=self.folder, **paths)

    def documented_command(self, page: str, word: str) -> str:
        """The page's compiler command with that word, which builds the README's program."""
        (self.folder / "hello.cpp").write_text(readme_program())
        commands = re.findall(r"^g\+\+ (?:.*\\\n)*.*", (SOURCE / page).read_text(), re.M)
        [command] = [each for each in commands if word in each]
        return command.replace("g++", '"$CXX" -Wall -Wextra -Werror -MD -MF headers', 1)

    def test_they_are_named_as_debian_names_packages(self) -> None:
        architecture = run("dpkg", "--print-architecture").strip()
        self.assertEqual(
            {name: package.name for name, package in self.packages.items()},
            {name: f"{name}_{DEBIAN_VERSION}_{architecture}.deb" for name in PACKAGES},
        )

    def test_the_librarys_package_has_only_files_that_another_soname_would_not_have(self) -> None:
        library = {SONAME, (self.libraries / SONAME).resolve().name}
        self.assertEqual(files(self.packages[LIBRARY_PACKAGE]), library)
        rest = files(self.packages["weft-tools"])
        self.assertEqual(rest & library, set())
        self.assertLessEqual({"weft", "weft.hpp", "libweft.so", "libweft.a", "weft.pc"}, rest)

    def test_the_rest_depends_on_the_library_of_its_own_version(self) -> None:
        wanted = f"{LIBRARY_PACKAGE} (= {DEBIAN_VERSION})"
        self.assertIn(wanted, field(self.packages["weft-tools"], "Depends"))
        self.assertNotRegex(" ".join(field(self.packages[LIBRARY_PACKAGE], "Depends")), "weft")

    def test_a_package_that_links_weft_is_told_to_depend_on_the_librarys_package(self) -> None:
        for name, package in self.packages.items():
            run("dpkg-deb", "--control", package, self.folder / name)
        shlibs = (self.folder / LIBRARY_PACKAGE / "shlibs").read_text()
        self.assertEqual(shlibs, f"libweft {SOVERSION} {LIBRARY_PACKAGE} (>= {DEBIAN_VERSION})\n")
        self.assertIn("ldconfig", (self.folder / LIBRARY_PACKAGE / "postinst").read_text())
        self.assertFalse((self.folder / "weft-tools/shlibs").exists())

    def test_each_depends_on_what_its_binary_loads_and_its_headers_include(self) -> None:
        for name, binary, for_headers in (
            ("weft-tools", self.prefix / "bin/weft", {"libexpected-dev"}),
            (LIBRARY_PACKAGE, self.libraries / SONAME, set()),
        ):
            depends = {each.split()[0] for each in field(self.packages[name], "Depends")}
            self.assertEqual({each for each in depends if each.endswith("-dev")}, for_headers)
            for library in needed_libraries(binary):
                if library.startswith("libcaf") and os.environ["WEFT_CAF_DIR"]:
                    continue  # This CAF is not Debian's.
                owners = re.findall(r"^([^:\s]+):", run("dpkg", "--search", f"*/{library}"), re.M)
                self.assertTrue(depends.intersection(owners), f"{library} is not among {depends}")

    def test_they_hold_only_what_is_public_and_name_no_folder_of_the_build(self) -> None:
        public = {path.name for path in (SOURCE / "include/weft").iterdir()} | {"caf_build.hpp"}
        self.assertEqual([path.name for path in (self.prefix / "include").iterdir()], ["weft"])
        self.assertEqual({path.name for path in (self.prefix / "include/weft").iterdir()}, public)
        self.assertEqual([path.name for path in (self.prefix / "bin").iterdir()], ["weft"])
        for path in [*self.libraries.rglob("*.cmake"), *self.libraries.rglob("*.pc")]:
            for folder in (str(SOURCE), os.environ["WEFT_BUILD"]):
                self.assertNotIn(f"{folder}/", path.read_text(), path.name)

    def test_libfabric_loads_the_provider_from_its_own_package(self) -> None:
        package = self.packages["weft-libfabric"]
        self.assertEqual(files(package), {"libweft-fi.so"})
        depends = {each.split()[0] for each in field(package, "Depends")}
        self.assertLessEqual({LIBRARY_PACKAGE, "libfabric1"}, depends)
        found = run("fi_info", "-p", "weft", FI_PROVIDER_PATH=str(self.libraries / "libfabric"))
        self.assertIn("provider: weft\n", found)

    def test_the_python_package_is_where_debians_python_looks(self) -> None:
        site = self.prefix / "lib/python3/dist-packages"
        found = check_python_package(sys.executable, self.folder, PYTHONPATH=str(site))
        self.assertEqual(found, str(site / "weft"))
        package = self.packages["python3-weft"]
        self.assertLessEqual({"py.typed", "_core.pyi"}, files(package))
        depends = {each.split()[0] for each in field(package, "Depends")}
        self.assertLessEqual({LIBRARY_PACKAGE, "python3"}, depends)

    def test_cmake_installs_the_python_package_where_it_would_look_under_usr_local(self) -> None:
        run(CMAKE, "--install", os.environ["WEFT_BUILD"], "--prefix", self.folder / "local")
        site = self.folder / f"local/lib/python3.{sys.version_info.minor}/dist-packages"
        found = check_python_package(sys.executable, self.folder, PYTHONPATH=str(site))
        self.assertEqual(found, str(site / "weft"))

    def test_the_command_runs(self) -> None:
        self.assertEqual(run(self.prefix / "bin/weft", "--version"), f"weft {VERSION}\n")

    def test_the_readmes_program_builds_as_the_readme_says_with_no_header_of_cafs(self) -> None:
        self.shell(self.documented_command("README.md", "pkg-config"))
        self.assertEqual(self.shell("./hello"), README_OUTPUT)
        self.assertIn(SONAME, needed_libraries(self.folder / "hello"))
        headers = (self.folder / "headers").read_text()
        self.assertIn(str(self.prefix), headers)
        self.assertNotRegex(headers, r"/(boost|caf|fmt|infiniband|openssl|prometheus|toml\+\+)/")

    @full_only
    def test_pkg_config_names_what_the_static_library_needs(self) -> None:
        self.shell(self.documented_command("docs/embedding.md", "--static"))
        self.assertNotIn(SONAME, needed_libraries(self.folder / "hello"))
        self.assertEqual(run(self.folder / "hello"), README_OUTPUT)

    def test_the_shared_target_needs_none_of_wefts_own_dependencies(self) -> None:
        host = self.host(readme_program(), LIBRARIES="weft::weft", **without(*PRIVATE_PACKAGES))
        self.assertIn(SONAME, needed_libraries(host))
        self.assertEqual(run(host), README_OUTPUT)

    @full_only
    def test_the_static_target_brings_its_dependencies(self) -> None:
        host = self.host(readme_program(), COMPONENTS="static", LIBRARIES="weft::weft_static")
        self.assertNotIn(SONAME, needed_libraries(host))
        self.assertEqual(run(host), README_OUTPUT)

    @full_only
    def test_a_hosts_actors_talk_to_those_in_the_shared_library(self) -> None:
        program = (SOURCE / "examples/actor_service.cpp").read_text()
        host = self.host(program, COMPONENTS="caf", LIBRARIES="weft::weft;weft::caf")
        self.assertEqual(run(host), "the readings add up to 11000\n")

    def test_a_component_that_cannot_be_had_says_why(self) -> None:
        for component, reason in (("static", r"needs\s+fmt"), ("sttaic", r"components\s+are")):
            with self.subTest(component), self.assertRaisesRegex(CommandFailed, reason):
                self.host("", COMPONENTS=component, **without("fmt"))


if __name__ == "__main__":
    main("dpkg-deb", "dpkg-shlibdeps", "file", "ninja", "pkg-config", "readelf")
