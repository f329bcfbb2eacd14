"""Fails when an import in the crate points up the layers or across doors, or closes a cycle.

A module may use its parent and its children, since they share one job. Its siblings must not form a cycle, at any
depth. A name that a module only passes on counts as an import of the module that defines it.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

Module = tuple[str, ...]

# From the top down, as in docs/architecture.md. A module may import its own layer and those below.
LAYERS = [
    ["cli", "demo"],
    ["app"],
    ["server"],
    ["api"],
    ["status"],
    ["service"],
    ["auth"],
    ["error"],
    ["cloud", "store"],
    ["config"],
    ["model"],
    ["flow"],
    ["clock", "fingerprint", "meter", "request_calls", "request_span", "tasks", "text"],
]
DOORS = {"autoscaler", "dashboard", "ec2", "metrics", "rest"}
DOOR_USERS = {"app", "cli"}
# A door that does not speak HTTP/1 has a listener to itself.
OWN_LISTENERS = {"autoscaler": ("server", "autoscalers")}
# The simulator stands apart, so that its mistakes and the gateway's cannot cancel out.
SIMULATOR_IMPORTS = {"clock"}
SIMULATOR_USERS = {"demo"}

RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
COMMENT_OR_LITERAL = re.compile(r'//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'', re.DOTALL)
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\n(?:pub \w* ?)?mod \w+ \{$.*?^\}$", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\buse\s+([\w:{},*\s]+);")
INLINE_PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


class Import(NamedTuple):
    importer: Module
    imported: Module

    def __str__(self) -> str:
        return f"{'::'.join(self.importer)} imports {'::'.join(self.imported)}"


def use_paths(tree: str) -> Iterator[tuple[str, Module]]:
    """Each name that a `use` tree brings into scope, with its path."""
    prefixes: list[Module] = [()]
    path: Module = ()
    alias = None
    tokens = iter(re.findall(r"\w+|[{},*]", f"{tree},"))
    for token in tokens:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token == "as":
            alias = next(tokens)
        elif token in ",}":
            if path:
                whole = prefixes[-1] if path == ("self",) else prefixes[-1] + path
                yield alias or whole[-1], whole
            path, alias = (), None
            if token == "}":
                prefixes.pop()
        else:
            path += (token,)


class Crate:
    """The modules of a crate without their tests, and the paths that each one names."""

    def __init__(self, source: Path) -> None:
        self.names: dict[Module, dict[str, Module]] = {}
        self.paths: dict[Module, list[Module]] = {}
        for file in sorted(source.rglob("*.rs")):
            parts = file.relative_to(source).with_suffix("").parts
            if "tests" in parts or parts in [("lib",), ("main",)]:
                continue
            module = parts[:-1] if parts[-1] == "mod" else parts
            code = TEST_MODULE.sub("", COMMENT_OR_LITERAL.sub("", file.read_text()))
            used = [entry for tree in USE.findall(code) for entry in use_paths(tree)]
            inline = [tuple(path.split("::")) for path in INLINE_PATH.findall(USE.sub("", code))]
            self.names[module] = dict(used)
            self.paths[module] = [path for _, path in used] + inline

    def resolve(self, module: Module, path: Module) -> Module:
        """The module that defines what `path` names in `module`. A name from outside the crate stays in `module`."""
        for index, name in enumerate(path):
            passed_on = self.names.get(module, {}).get(name)
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.paths:
                module = (*module, name)
            elif passed_on and passed_on[0] != name:
                return self.resolve(module, passed_on + path[index + 1 :])
            elif name != "self":
                break
        return module

    def imports(self) -> list[Import]:
        found = {Import(module, self.resolve(module, path)) for module, paths in self.paths.items() for path in paths}
        return sorted(entry for entry in found if entry.imported)


def door_of(module: Module) -> str | None:
    return module[1] if module[0] == "api" and len(module) > 1 and module[1] in DOORS else None


def broken_rule(entry: Import) -> str | None:
    importer, imported = entry.importer[0], entry.imported[0]
    door = door_of(entry.imported)
    may_enter = importer in DOOR_USERS or entry.importer[:2] == OWN_LISTENERS.get(door or "")
    if door and door != door_of(entry.importer) and not may_enter:
        return "into a door"
    if importer == imported:
        return None
    if importer == "sim":
        return None if imported in SIMULATOR_IMPORTS else "from the simulator"
    if imported == "sim":
        return None if importer in SIMULATOR_USERS else "into the simulator"
    if importer not in RANKS or imported not in RANKS:
        return "in no layer"
    return "up the layers" if RANKS[imported] < RANKS[importer] else None


def cycles(imports: list[Import]) -> Iterator[str]:
    """Each cycle among sibling modules, with one import for each of its steps."""
    steps: dict[Module, dict[Module, Import]] = defaultdict(dict)
    for entry in imports:
        for depth, (ours, theirs) in enumerate(zip(entry.importer, entry.imported, strict=False), 1):
            if ours != theirs:
                steps[entry.importer[:depth]].setdefault(entry.imported[:depth], entry)
                break
    while True:
        try:
            TopologicalSorter(steps).prepare()
            return
        except CycleError as error:
            ring = error.args[1]
            # Removed, so that the next round finds another cycle.
            yield "; ".join(str(steps[importer].pop(imported)) for imported, importer in pairwise(ring))


def main() -> None:
    imports = Crate(Path(sys.argv[1])).imports()
    faults = [f"{rule}: {entry}" for entry in imports if (rule := broken_rule(entry))]
    faults += [f"cycle: {cycle}" for cycle in cycles([entry for entry in imports if entry.importer[0] != "sim"])]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
