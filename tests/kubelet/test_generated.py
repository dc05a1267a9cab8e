"""Pods that no case lists: against a live kubelet, and for faults in the model itself."""

import re

import pytest

from manifestctl.findings import dotted
from manifestctl.kubelet.decode import INLINE_STRUCTS, SCALAR_POINTERS
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import NEWEST, NEWEST_RECORDED, OLDEST, RELEASES, TRAITS, choose_release
from manifestctl.kubelet.schema import pod_shape
from manifestctl.rules.catalog import pages
from tests.lab import machine
from tests.lab.agreement import ask_kubelet, disagreements, write_files
from tests.lab.generator import Generator, routes
from tests.support import ROOT, missing


def hold_against_kubelet(version, make_texts, folder):
    if reason := machine.unavailable(version):
        missing(reason)
    release, _ = choose_release(version)
    answers = ask_kubelet(version, write_files(folder, make_texts(Generator(7, release))))
    assert disagreements(((path.read_text(), path.read_bytes(), it) for path, it in answers.items()), release) == {}
    return [answer["verdict"] for answer in answers.values()]


@pytest.mark.lab
def test_generated_pods_agree_with_a_live_kubelet(tmp_path):
    verdicts = hold_against_kubelet(machine.NEWEST, lambda generator: generator.texts(600), tmp_path)
    assert 0.3 < verdicts.count("accepted") / len(verdicts) < 0.7


@pytest.mark.lab
@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.29.4", machine.NEWEST])
def test_every_sample_in_every_field_agrees_with_a_live_kubelet(version, tmp_path):
    assert len(hold_against_kubelet(version, Generator.sweep, tmp_path)) > 10_000


@pytest.mark.parametrize("release", [OLDEST, NEWEST_RECORDED, NEWEST], ids=str)
def test_every_rejection_has_a_page_and_a_field(release):
    rules = set()
    for text in Generator(11, release).texts(700):
        manifest = Manifest(text.encode(), release, "node1")
        assert (manifest.fingerprint is None) == bool(manifest.rejections)
        for finding in manifest.rejections:
            assert finding.rejects
            assert finding.rule == "not-a-pod" or dotted(finding.field).startswith(("metadata", "spec", "status"))
            assert len(finding.message) < 500
            rules.add(finding.rule)
    assert {"required-field", "invalid-value", "conflicting-fields", "unknown-volume"} <= rules <= pages().keys()


def test_the_generator_repeats_itself_for_a_seed():
    first, again, other = (list(Generator(seed, NEWEST_RECORDED).texts(30)) for seed in (1, 1, 2))
    assert first == again != other


def test_the_pointer_tables_name_real_fields():
    real = {(shape.name, key) for release in RELEASES for *_, (shape, key) in routes(pod_shape(release))}
    tables = [*SCALAR_POINTERS.items(), *INLINE_STRUCTS.items()]
    assert {(struct, key) for struct, keys in tables for key in keys.split()} - real == set()


def test_every_trait_in_the_source_is_declared_and_every_declared_one_is_used():
    source = "".join(path.read_text() for path in (ROOT / "manifestctl").rglob("*.py"))
    assert set(re.findall(r'(?:release\.has|by_release)\(\s*"([a-z-]+)"', source)) == TRAITS.keys()
