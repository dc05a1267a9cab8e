"""Releases that are known from their sources, with no program to ask."""

import pytest

from schemas.control_plane.__main__ import KUBERNETES, read
from schemas.control_plane.facts import facts_at, timelines
from schemas.control_plane.source import source_gates
from tests.rules.control_plane.manifests import findings, kubeadm_pod, rules

GO = """
const (
\tOldName featuregate.Feature = "SpeltOtherwise"
)
var gates = map[featuregate.Feature]featuregate.VersionedSpecs{
\tOldName: {
\t\t{Version: version.MustParse("1.9"), Default: true, PreRelease: featuregate.Beta}, // LockToDefault: true soon
\t\t// A comment.
\t\t{Version: version.MustParse("1.36"), Default: false, LockToDefault: true},
\t},
\tother.Later: {
\t\t{Version: version.MustParse("1.36"), Default: true, LockToDefault: true},
\t},
\tUnversioned: {Default: true, PreRelease: Beta},
\tOnlyDependedOn: {OldName},
}
"""


@pytest.mark.parametrize(
    ("program", "change", "minor", "rule"),
    [
        ("api", "--feature-gates=StrictCostEnforcementForVAP=true", 35, "unknown-feature-gate"),
        ("api", "--feature-gates=InPlacePodVerticalScaling=false", 35, "locked-feature-gate"),
        ("api", "--runtime-config=storagemigration.k8s.io/v1alpha1=true", 35, "flag-value"),
        ("api", "--feature-gates=StructuredAuthorizationConfiguration=true", 36, "unknown-feature-gate"),
        ("manager", "--feature-gates=HonorPVReclaimPolicy=true", 36, "unknown-feature-gate"),
        ("api", "--feature-gates=StructuredAuthenticationConfiguration=true", 37, "unknown-feature-gate"),
        ("api", "--feature-gates=APIServerTracing=true", 37, "unknown-feature-gate"),
        ("api", "--feature-gates=ConsistentListFromCache=true", 37, "unknown-feature-gate"),
        ("scheduler", "--feature-gates=AnyVolumeDataSource=true", 37, "unknown-feature-gate"),
        ("scheduler", "--feature-gates=DRAPrioritizedList=false", 37, "locked-feature-gate"),
        ("manager", "--concurrent-service-syncs=2", 37, "unknown-flag"),
        ("manager", "--controllers=*,-service-lb-controller", 37, "flag-value"),
        ("api", "--disable-admission-plugins=PodGroupWorkloadExists", 37, "unknown-admission-plugin"),
    ],
)
def test_a_removed_or_locked_name_is_an_error_from_its_release_on(program, change, minor, rule):
    def judged(tag):
        return rules(kubeadm_pod(program, change, tag=tag))

    assert judged(f":v1.{minor - 1}.0") == []
    assert judged(f":v1.{minor}.0") == judged(f":v1.{minor}.2-eks-1") == judged(":v1.39.0") == [f"error {rule}"]
    assert "error" not in "".join(judged(f":v1.{minor}.0-alpha.1"))


@pytest.mark.parametrize(
    ("program", "change", "minor"),
    [
        ("api", "--tls-curve-preferences=29,23", 36),
        ("manager", "--tls-curve-preferences=29", 36),
        ("scheduler", "--tls-curve-preferences=29", 36),
        ("manager", "--concurrent-resourceclaim-syncs=5", 36),
        ("manager", "--concurrent-disruption-syncs=5", 37),
        ("api", "--feature-gates=H2CContainerProbe=true", 37),
    ],
)
def test_a_new_name_is_no_alarm(program, change, minor):
    assert rules(kubeadm_pod(program, change, tag=f":v1.{minor}.0")) == []
    (early,) = findings(kubeadm_pod(program, change, tag=f":v1.{minor - 1}.0"))
    assert early.message.endswith(f"it arrives in 1.{minor}")


def test_gates_are_read_from_go_source_as_of_a_release():
    always = {"AllAlpha": "known", "AllBeta": "known", "Unversioned": "known"}
    assert source_gates([GO], "1.35") == always | {"SpeltOtherwise": "known"}
    assert source_gates([GO], "1.36") == always | {"SpeltOtherwise": "locked false", "Later": "locked true"}


@pytest.mark.parametrize("program", KUBERNETES)
def test_regenerating_from_the_programs_keeps_what_was_read_from_sources(program):
    table, later = read(program), {"1.35", "1.36", "1.37"}
    rebuilt = timelines({release: facts_at(table, release) for release in ("1.34", *later)})
    assert rebuilt.keys() == table.keys() - {"origins", "paths"}
    for section, lines in rebuilt.items():
        for name, line in table[section].items():
            assert line.items() - lines.get(name, {}).items() <= {item for item in line.items() if item[0] not in later}
