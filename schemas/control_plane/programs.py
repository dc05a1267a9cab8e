"""Asks the real Kubernetes programs, always without a network."""

import re
import subprocess
import tempfile
from pathlib import Path

from .facts import KNOWN, Facts, flag_fact, help_flag, help_lists
from .heap import names_in_memory

# Each program checks this just after its feature gates, and before it does anything.
STOP = "--logging-format=stop"
PARSE_ERRORS = {
    "ParseBool": "bool",
    "ParseInt": "int",
    "ParseUint": "uint",
    "ParseFloat": "float",
    "invalid duration": "duration",
}
LONG_GROUPS = {
    "rbac": "rbac.authorization.k8s.io",
    "flowcontrol": "flowcontrol.apiserver.k8s.io",
    "apiserverinternal": "internal.apiserver.k8s.io",
}
# Enough for kube-apiserver to reach --runtime-config, and to stop at the audit policy just after.
BARE_SERVER = (
    "--advertise-address=192.0.2.10",
    "--audit-policy-file=no-such-file",
    "--etcd-servers=http://127.0.0.1:1",
    "--service-account-issuer=https://example.com",
)
KEY_FLAGS = ("service-account-key", "service-account-signing-key", "tls-cert", "tls-private-key")
SERVE_METRICS = """
ip link set lo up
"$0" --master=http://127.0.0.1:1 --bind-address=127.0.0.1 --authorization-always-allow-paths=/metrics >/dev/null 2>&1 &
curl -sk --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors https://127.0.0.1:10259/metrics
kill -9 $!
"""


def ask(*command: object) -> str:
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["unshare", "-n", *map(str, command)]
        result = subprocess.run(arguments, capture_output=True, text=True, timeout=120, cwd=folder)
    return result.stdout + result.stderr


def version(program: Path) -> str:
    return str(re.findall(r"Kubernetes v([0-9.]+)", ask(program, "--version"))[0])


def registered_gates(scheduler: Path) -> set[str]:
    """Also the stable and deprecated gates, which --help leaves out."""
    gates = set(re.findall(r'kubernetes_feature_enabled\{name="(\w+)"', ask("sh", "-c", SERVE_METRICS, scheduler)))
    if not gates:
        raise SystemExit(f"{scheduler} served no metrics")
    return gates


def past_facts(program: Path) -> Facts:
    """Enough of an old release to tell when a name was removed."""
    text = ask(program, "--help")
    flags = _flags(program, text, names_in_memory(program)[0])
    return {"flags": dict.fromkeys(flags, "any"), "plugins": help_lists(text)["plugins"]}


def full_facts(program: Path, gates: set[str]) -> Facts:
    text = ask(program, "--help")
    hidden, names = names_in_memory(program)
    facts = help_lists(text)
    facts["flags"] = _flags(program, text, hidden)
    facts["gates"] = gate_facts(program, gates | set(facts["gates"]))
    if facts["controllers"]:
        facts["controllers"] = _controllers(program, names | set(facts["controllers"]))
    if "runtime-config" in facts["flags"]:
        facts["apis"] = _apis(program)
    return facts


def _flags(program: Path, text: str, candidates: set[str]) -> dict[str, str]:
    listed = re.findall(r"(?m)^ {2,6}(?:-\w, )?--([a-z0-9-]+)(?: (\S+))?  +(.*)", text)
    flags = {name: help_flag(kind, description) for name, kind, description in listed}
    if not flags.keys() <= candidates:
        raise SystemExit(f"the scan of {program} missed {sorted(flags.keys() - candidates)}, so it may miss others")
    return flags | {name: fact for name in candidates - flags.keys() if (fact := _hidden_flag(program, name))}


def _hidden_flag(program: Path, name: str) -> str:
    complaint = ask(program, f"--{name}=?", "--help")
    if f"unknown flag: --{name}" in complaint:
        return ""
    kind = next((kind for mark, kind in PARSE_ERRORS.items() if mark in complaint), "any")
    warning = ask(program, f"--{name}={'' if kind == 'any' else 0}", "--version")
    return flag_fact(kind, f"Flag --{name} has been deprecated" in warning)


def gate_facts(program: Path, candidates: set[str]) -> dict[str, str]:
    """Sets all gates at once, and again without those that the program complains of, until it is content."""
    gates = dict.fromkeys(candidates, KNOWN)
    for value in ("true", "false"):
        while True:
            settings = ",".join(f"{name}={value}" for name, fact in gates.items() if fact == KNOWN)
            complaint = ask(program, f"--feature-gates={settings}", STOP)
            locked = re.findall(r"cannot set feature gate (\w+) to \w+, feature is locked to (true|false)", complaint)
            refused = re.findall(r"unrecognized feature gate: (\w+)", complaint)
            refused += re.findall(r"cannot set feature gate (\w+) to \w+, feature is PreAlpha", complaint)
            if not locked and not refused:
                break
            gates |= {name: f"locked {lock}" for name, lock in locked} | dict.fromkeys(refused, "")
    return {name: fact for name, fact in gates.items() if fact}


def _controllers(program: Path, candidates: set[str]) -> dict[str, str]:
    """Older names live on as aliases that --help does not list."""
    batches = [sorted(candidates)[start : start + 1000] for start in range(0, len(candidates), 1000)]
    complaints = "".join(ask(program, "--controllers=" + ",".join([*batch, "no.such"])) for batch in batches)
    refused = re.findall(r'([a-z0-9.-]+)\\?" is not in the list of known controllers', complaints)
    if refused.count("no.such") != len(batches):
        raise SystemExit(f"{program} did not judge its controllers")
    return dict.fromkeys(candidates - set(refused), KNOWN)


def _apis(program: Path) -> dict[str, str]:
    """The group versions that --runtime-config takes, out of those whose Go packages are linked in."""
    packages = re.findall(rb"k8s\.io/(?:api|[a-z-]+/pkg/apis)/([a-z]+)/(v[0-9][a-z0-9]*)\.", program.read_bytes())
    names = {(group.decode(), version.decode()) for group, version in packages}
    apis = {f"{group}{suffix}/{version}" for group, version in names for suffix in ("", ".k8s.io")}
    apis |= {f"{LONG_GROUPS[group]}/{version}" for group, version in names if group in LONG_GROUPS}
    with tempfile.NamedTemporaryFile() as key:
        key.write(ask("openssl", "req", "-x509", "-nodes", "-subj", "/CN=test", "-keyout", "-").encode())
        key.flush()
        options = [*BARE_SERVER, *(f"--{flag}-file={key.name}" for flag in KEY_FLAGS)]
        while True:
            complaint = ask(program, *options, "--runtime-config=" + ",".join(f"{api}=true" for api in apis))
            groups = ",".join(re.findall(r"unknown api groups ([\w.,]+)", complaint)).split(",")
            refused = re.findall(r"group version (\S+) that has not been registered", complaint)
            refused += [api for api in apis if api.partition("/")[0] in groups]
            if not refused:
                break
            apis -= set(refused)
    if "no-such-file" not in complaint:
        raise SystemExit(f"{program} did not judge its APIs: {complaint}")
    return dict.fromkeys(apis, KNOWN)
