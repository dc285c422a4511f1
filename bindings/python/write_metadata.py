"""Writes the .dist-info folder that pip would, for `cmake --install` and the Debian package.

    write_metadata.py PYPROJECT VERSION FOLDER
"""

import sys
import tomllib
from pathlib import Path


def main(pyproject: str, version: str, folder: str) -> None:
    project = tomllib.loads(Path(pyproject).read_text())["project"]
    if project["version"] != version:
        sys.exit(f"{pyproject} has the version {project['version']}, and CMake has {version}")
    fields = {
        "Metadata-Version": "2.1",
        "Name": project["name"],
        "Version": version,
        "Summary": project["description"],
        "Requires-Python": project["requires-python"],
    }
    points = [
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in project["entry-points"].items()
    ]
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "METADATA").write_text("".join(f"{key}: {text}\n" for key, text in fields.items()))
    Path(folder, "entry_points.txt").write_text("\n".join(points))
    Path(folder, "INSTALLER").write_text("cmake\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
