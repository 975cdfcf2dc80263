"""Checks that the folders of src/ depend on one another in one direction only.

A file may include its own folder and those that LAYERS lists below it. Within the folders that
ACYCLIC names, no two subfolders may depend on each other either, even through a third.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath

SOURCES = Path(__file__).resolve().parent.parent / "src"
COMPILER = ["planning", "passes", "fusion", "kernels", "cost", "llvm", "indexing", "target"]
ACYCLIC = ("gpu",)

# For each folder, the prefixes of what it may include besides itself.
LAYERS: dict[str, list[str]] = {
    "core": [],
    "streams": ["core/"],
    "gpu": ["core/", "streams/plan.h"],
    "api": ["core/", "streams/", "gpu/"],
    "cli": [],
    "sim": ["core/base/", "core/assembler/", "core/lapack/"],
    "pjrt": [],
}
for place, name in enumerate(COMPILER):
    LAYERS[f"gpu/{name}"] = LAYERS["gpu"] + [f"gpu/{below}/" for below in COMPILER[place + 1 :]]


def includes() -> Iterator[tuple[PurePath, PurePath]]:
    """Each source file with each file of src/ that it includes."""
    for path in sorted(SOURCES.rglob("*.[ch]")):
        for header in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            if (SOURCES / header).exists():
                yield path.relative_to(SOURCES), PurePath(header)


def layer_of(path: PurePath) -> str:
    folders = path.parent.parts
    return "/".join(folders[:2]) if folders[0] == "gpu" else folders[0]


def main() -> int:
    faults = []
    uses: dict[PurePath, set[PurePath]] = {}
    for path, header in includes():
        layer = layer_of(path)
        if layer not in LAYERS:
            faults.append(f"src/{layer} has no place among the layers")
        elif not str(header).startswith((f"{layer}/", *LAYERS[layer])):
            faults.append(f"src/{path} may not include {header}")
        if path.parts[0] in ACYCLIC and path.parent != header.parent:
            uses.setdefault(path.parent, set()).add(header.parent)
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as cycle:
        faults.append("these folders depend on each other: " + ", ".join(map(str, cycle.args[1])))
    for fault in dict.fromkeys(faults):
        print(f"error: {fault}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
