"""Rules and components see the machine only through the view of the host that they are given."""

import ast

from tests.support import ROOT

PACKAGE = ROOT / "manifestctl"
MACHINE = {"os", "pathlib", "io", "glob", "shutil", "socket", "ssl", "subprocess", "tempfile", "http", "urllib.request"}
LAYERS = {"manifestctl.node", "manifestctl.store"}
# These load the pages, tables and schemas that ship inside the package.
OWN_DATA = {"rules/catalog.py", "components/table.py", "rules/config_files/schemas.py"}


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
    paths = [*PACKAGE.glob("rules/**/*.py"), *PACKAGE.glob("components/*.py")]
    found = {path.relative_to(PACKAGE).as_posix(): set(reached(path)) for path in paths}
    assert {name for name, used in found.items() if used & LAYERS} == set()
    assert {name for name, used in found.items() if used & {*MACHINE, "open"}} == OWN_DATA
