"""Rules see the machine only through their view of the host."""

import ast

from tests.support import ROOT

RULES = ROOT / "manifestctl/rules"
MACHINE = {"os", "pathlib", "io", "glob", "shutil", "socket", "ssl", "subprocess", "tempfile", "http", "urllib.request"}
LAYERS = {"manifestctl.node", "manifestctl.store"}
# These load the pages, tables and schemas that ship inside the package.
OWN_DATA = {"catalog.py", "control_plane/table.py", "config_files/schemas.py"}


def reached(path):
    """Yields each module that the file imports, with its parents, and "open" where it calls that."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for parts in ((prefix + alias.name).split(".") for alias in node.names):
                yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))
        elif isinstance(node, ast.Name) and node.id == "open":
            yield "open"


def test_rules_import_neither_node_nor_store_and_open_no_file():
    found = {path.relative_to(RULES).as_posix(): set(reached(path)) for path in RULES.rglob("*.py")}
    assert {name for name, used in found.items() if used & LAYERS} == set()
    assert {name for name, used in found.items() if used & {*MACHINE, "open"}} == OWN_DATA
