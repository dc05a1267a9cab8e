import json

import pytest

from manifestctl.rules.encryption_keys import (
    KeyRing,
    cut_off,
    folders_of,
    head_bytes,
    losing_resources,
    read_key_ring,
    unreadable,
)

PLAIN = {"identity": {}}
KMS = {"kms": {"apiVersion": "v2", "name": "vault", "endpoint": "unix:///run/kms.sock"}}
STORED = [
    ("secrets/default/a", b"k8s:enc:aescbc:v1:one:\x00\x01"),
    ("secrets/default/b", b"k8s:enc:aescbc:v1:one:\xff"),
    ("configmaps/default/c", b"k8s\x00\n"),
    ("deployments/default/d", b"k8s:enc:kms:v2:vault:\n"),
    ("example.com/widgets/default/w", b'{"apiVersion"'),
    ("services/specs/default/s", b"k8s\x00\n"),
    ("masterleases/192.0.2.10", b"k8s\x00\n"),
]


def aes(*names, kind="aescbc", secret="c2VjcmV0"):
    return {kind: {"keys": [{"name": name, "secret": secret} for name in names]}}


def ring(**providers):
    entries = [{"resources": [name], "providers": each} for name, each in providers.items()]
    return read_key_ring(json.dumps({"resources": entries}).encode())


def lost(old, new):
    folders = tuple(folders_of(losing_resources(old, new)))
    found = cut_off(old, new, (pair for pair in STORED if pair[0].startswith(folders)))
    return sorted((str(one.resource), one.marker, one.objects) for one in found)


SECRETS_LOST = [("secrets", "aescbc:v1:one", 2)]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (ring(secrets=[aes("two", "one")]), []),
        (ring(secrets=[PLAIN, aes("one")]), []),
        (ring(**{"*.": [aes("one"), PLAIN]}), []),
        (ring(secrets=[aes("two"), PLAIN]), SECRETS_LOST),
        (ring(secrets=[aes("one", secret="b3RoZXI=")]), SECRETS_LOST),
        (ring(secrets=[aes("one", kind="aesgcm")]), SECRETS_LOST),
        (ring(**{"*.apps": [aes("one"), PLAIN]}), SECRETS_LOST),
        (KeyRing(), SECRETS_LOST),
        (ring(secrets=[aes("one")], configmaps=[aes("one")]), [("configmaps", "", 1)]),
        (ring(secrets=[aes("one")], services=[aes("one")]), [("services", "", 1)]),
        (ring(secrets=[aes("one")], **{"widgets.example.com": [KMS]}), [("widgets.example.com", "", 1)]),
        (ring(**{"*.*": [aes("one")]}), [("configmaps", "", 1), ("services", "", 1), ("widgets.example.com", "", 1)]),
    ],
)
def test_only_a_key_that_stored_data_needs_is_missed(new, expected):
    assert lost(ring(secrets=[aes("one", "unused"), PLAIN]), new) == expected


def test_a_kms_provider_is_known_by_its_name():
    old = ring(**{"deployments.apps": [KMS]})
    assert lost(old, ring(**{"*.apps": [{"kms": {**KMS["kms"], "endpoint": "unix:///other"}}, PLAIN]})) == []
    assert lost(old, ring(**{"deployments.apps": [PLAIN]})) == [("deployments.apps", "kms:v2:vault", 1)]


def test_after_a_broken_config_every_stored_key_is_needed():
    assert lost(None, ring(secrets=[aes("one")])) == [("deployments.apps", "kms:v2:vault", 1)]


def test_a_change_that_keeps_every_key_needs_no_look_at_etcd():
    assert losing_resources(KeyRing(), ring(secrets=[aes("one"), PLAIN])) == []


@pytest.mark.parametrize("content", [None, b"", b"a: [", b"resources: 1", b"resources: [{providers: [x]}]", b"[1]"])
def test_a_malformed_config_has_no_keys(content):
    assert read_key_ring(content) is None


def test_each_of_two_keys_with_one_name_may_be_the_one_that_is_needed():
    first, second = aes("one"), aes("one", secret="b3RoZXI=")
    assert lost(ring(secrets=[first]), ring(secrets=[first, second])) == []
    for kept in (first, second):
        assert lost(ring(secrets=[first, second]), ring(secrets=[kept])) == SECRETS_LOST


def missed(old, new, *stored):
    folders = tuple(folders_of(losing_resources(old, new)))
    heads = ((key, value[: head_bytes(old, new)]) for key, value in stored if key.startswith(folders))
    return [(str(one.resource), one.marker) for one in cut_off(old, new, heads)]


@pytest.mark.parametrize("name", ["aescbckey-2025-03-01T10:00:00Z", "a:b", "k" * 300])
def test_a_keys_name_may_be_anything(name):
    stored = "secrets/default/a", f"k8s:enc:aescbc:v1:{name}:".encode() + b"\x00:\x01"
    old = ring(secrets=[aes("a", name)])
    assert missed(old, ring(secrets=[aes("a")]), stored) == [("secrets", f"aescbc:v1:{name}")]
    assert missed(old, ring(secrets=[aes(name)]), stored) == []
    assert missed(None, ring(secrets=[aes(name)]), stored) == []


@pytest.mark.parametrize(
    ("listed", "folder"),
    [
        ("resourceclaims.resource.k8s.io", "resourceclaims"),
        ("*.resource.k8s.io", "deviceclasses"),
        ("novelties.future.k8s.io", "novelties"),
        ("*.future.k8s.io", "novelties"),
        ("*.*", "novelties"),
    ],
)
def test_a_built_in_resource_is_covered_whether_or_not_we_know_it(listed, folder):
    stored, old = (f"{folder}/default/a", b"k8s:enc:aescbc:v1:one:\x00"), ring(**{listed: [aes("two", "one")]})
    assert [marker for _, marker in missed(old, ring(**{listed: [aes("two")]}), stored)] == ["aescbc:v1:one"]
    assert missed(old, ring(**{listed: [aes("one")]}), stored) == []


@pytest.mark.parametrize(
    ("writer", "reader", "lacks"),
    [
        ("identity a", "identity", ""),
        ("a identity", "identity", "the aescbc key a"),
        ("b a", "a b", ""),
        ("a b", "b", "the aescbc key a"),
        ("A", "a", "the aescbc key a"),
        ("identity a", "a", "the identity provider"),
    ],
)
def test_what_one_server_writes_another_has_to_read(writer, reader, lacks):
    """A capital stands for another secret under the same name."""

    def through_digests(names):
        keys = ({"aescbc": {"keys": [{"name": one.lower(), "secret": f"secret-{one}"}]}} for one in names.split())
        providers = [
            {"identity": {}} if one == "identity" else key for one, key in zip(names.split(), keys, strict=True)
        ]
        text = json.dumps(KeyRing({"resources": [{"resources": ["secrets"], "providers": providers}]}).digests())
        assert "secret-" not in text
        return KeyRing.of_digests(json.loads(text))

    assert [key for _, key in unreadable(through_digests(writer), through_digests(reader))] == [lacks] * bool(lacks)
