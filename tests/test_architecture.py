import ast
import re
import subprocess
import sys
from collections import defaultdict

from tests.support import CASES, ROOT

LAYERS = [
    "findings errors enums suggestions stages",
    "document",
    "kubelet",
    "pod",
    "components",
    "secrets",
    "store",
    "node",
    "rules",
    "checking",
    "repository",
    "status",
    "upgrades",
    "writing",
    "commands",
    "output",
    "cli api __init__ __main__",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def imports():
    """Pairs of a module, as its path's parts, and a dotted name that it imports."""
    for path in (ROOT / "manifestctl").rglob("*.py"):
        module = path.relative_to(ROOT / "manifestctl").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module, (prefix + alias.name).split(".")) for alias in node.names)


def test_imports_run_one_way():
    upward = [
        (module, name)
        for module, name in imports()
        if name[0] == "manifestctl" and LEVELS.get(name[1], 0) > LEVELS[module[0]]
    ]
    assert upward == []


def test_each_third_party_package_is_imported_in_one_place():
    places = defaultdict(set)
    for module, (package, *_) in imports():
        if package not in sys.stdlib_module_names and package != "manifestctl":
            places[package].add(module[:1] if package == "click" else module)
    assert {"click", "yaml", "jsonschema", "watchdog", "filelock", "grpc"} <= places.keys()
    assert {package: found for package, found in places.items() if len(found) > 1} == {}


def modules_with(pattern):
    paths = (ROOT / "manifestctl").rglob("*.py")
    return {str(path.relative_to(ROOT / "manifestctl")) for path in paths if re.search(pattern, path.read_text())}


def test_all_output_goes_through_the_gate():
    """The counter prints only numbers. A report is escaped for its format, so its parts pass the gate before that."""
    writes = r"(?<![\w.])(?<!def )print\(|click\.(echo|secho|prompt|confirm)|std(out|err)\.(write|buffer)"
    assert modules_with(writes) == {"output/console.py", "output/progress.py"}
    assert modules_with(r"\.print_report\(") == {"output/reports.py", "cli/explain.py"}
    reports = {f"output/{name}.py" for name in ("reports", "validation", "ci_formats", "markdown", "comparison")}
    parts = r"(?<!message=f\"\{finding)\.(message|fix|effect|full_effect|field|source|before|after)\b"
    assert modules_with(parts) & reports == set()
    assert modules_with(r"unified_diff\(") == {"document/line_diff.py", "output/diff.py"}


def test_only_the_user_opens_the_gate():
    assert modules_with(r"\.is_open =|(?<!class )\bGate\([^)]") == {"secrets/gate.py", "cli/console.py", "api.py"}


def test_validating_clean_files_loads_nothing_heavy_or_posix_only():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import manifestctl.__main__ as m; m.main()"
    )
    command = [sys.executable, "-c", script, "validate", CASES / "kubeadm/1.34"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "manifestctl.kubelet.manifest" in loaded
    heavy = {
        "yaml",
        "jsonschema",
        "watchdog",
        "filelock",
        "grpc",
        "google.protobuf",
        "subprocess",
        "multiprocessing",
    }
    assert {name for name in loaded if name.startswith("manifestctl.secrets.")} == {"manifestctl.secrets.gate"}
    assert loaded & (heavy | {"fcntl", "pwd", "grp", "termios", "resource"}) == set()


def test_the_engine_names_no_program():
    """Neither its code nor its comments. What is special about one belongs in writing/safeguards."""
    program = re.compile(r"(?i)etcd|kube-(apiserver|scheduler|controller)|api_server|ApiServer\b(?!_source)")
    paths = [path for path in (ROOT / "manifestctl/writing").rglob("*.py") if "safeguards" not in path.parts]
    assert [(path.name, match[0]) for path in paths if (match := program.search(path.read_text()))] == []
