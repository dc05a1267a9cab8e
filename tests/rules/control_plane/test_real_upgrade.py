"""`--upgrade-to 1.34` on manifests of 1.29, against the programs of both. No name here comes from the tables."""

import json
import re

import pytest

from schemas.control_plane import programs
from schemas.control_plane.heap import names_in_memory
from tests.lab.machine import NEWEST
from tests.rules.control_plane import real
from tests.rules.control_plane.manifests import container, kubeadm_pod
from tests.support import validated

pytestmark = [pytest.mark.lab, pytest.mark.slow]

OLD = "1.29.4"
PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")


def refused_by_us(folder, program, items, rules):
    """Returns the items that are errors after the upgrade. Without the option, none has lost its name."""
    pod = kubeadm_pod("scheduler", release="1.29")
    container(pod).update(image=f"registry.k8s.io/{program}:v{OLD}", command=[program, *items])
    lines = json.dumps(pod, indent=1).splitlines()
    (folder / "pod.json").write_text("\n".join(lines))

    def errors(*options):
        found = validated(*options, folder)[1]["pod.json"]["findings"]
        wrong = [finding for finding in found if finding["rule"] in rules and finding["severity"] == "error"]
        return {lines[finding["line"] - 1].strip(' ",'): finding["rule"] for finding in wrong}

    assert rules[0] not in errors().values()
    return errors("--upgrade-to", "1.34")


def unknown_flags(path, names):
    """Gives the program all the flags, and drops the one that it stops at until it has seen the last."""
    unknown, rest = set(), sorted(names)
    while rest:
        output = real.output_of(path, *(f"--{name}=0" for name in rest), "--last")
        name = re.search(r'unknown flag: --([\w.-]+)|for "(?:-\w, )?--([\w.-]+)" flag', output)
        if name[1] == "last":
            break
        unknown |= {name[1]} - {None}
        rest = rest[rest.index(name[1] or name[2]) + 1 :]
    return unknown


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_flag_of_the_old_program(program, tmp_path):
    old, new = (real.program_path(program, release) for release in (OLD, NEWEST))
    candidates = names_in_memory(old)[0]
    flags = candidates - unknown_flags(old, candidates)
    removed = {f"--{name}=0" for name in unknown_flags(new, flags)}
    print(f"{program}: {len(flags)} flags, {len(removed)} removed")
    assert len(flags) > 40
    assert (
        refused_by_us(tmp_path, program, [f"--{name}=0" for name in sorted(flags)], ["unknown-flag"]).keys() == removed
    )


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_gate_of_the_old_program(program, tmp_path):
    gates = programs.registered_gates(real.program_path("kube-scheduler", OLD))
    facts, expected = programs.gate_facts(real.program_path(program, NEWEST), gates), {}
    items = {f"--feature-gates={name}={value}": (name, value) for name in gates for value in ("true", "false")}
    for item, (name, value) in items.items():
        if name not in facts:
            expected[item] = "unknown-feature-gate"
        elif facts[name] not in ("known", f"locked {value}"):
            expected[item] = "locked-feature-gate"
    locked = [fact for fact in facts.values() if fact != "known"]
    print(f"{program}: {len(gates)} gates, {len(gates) - len(facts)} removed, {len(locked)} locked")
    assert set(expected.values()) == {"unknown-feature-gate", "locked-feature-gate"}
    assert refused_by_us(tmp_path, program, list(items), ["unknown-feature-gate", "locked-feature-gate"]) == expected
