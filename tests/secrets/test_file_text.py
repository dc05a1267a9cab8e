import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from manifestctl.secrets.file_text import shown_host_files

ENCRYPTION = """\
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources:
  - secrets
  providers:
  - aescbc:
      keys:
      - name: key1
        secret: sesame
  - identity: {}
"""
FLOW_KEY = ENCRYPTION.replace("name: key1\n        secret: sesame", "{name: key1, secret: sesame}")
KUBECONFIG = """\
apiVersion: v1
kind: Config
clusters:
- cluster:
    server: https://192.0.2.10:6443
  name: kubernetes
current-context: system:kube-scheduler@kubernetes
users:
- name: system:kube-scheduler
  user:
    client-certificate: /pki/a.crt
    client-key-data: sesame
    token: sesame
"""
POLICY = """\
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
# Of a secret, log only who asked.
- levle: Metadata
  resources: [{group: "", resources: [secrets, serviceaccounts/token]}]
"""
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nMIIB0a1b2c3d4e5f6g7h8\n-----END CERTIFICATE-----\n"
KEY = "-----BEGIN EC PRIVATE KEY-----\nsesame\n-----END EC PRIVATE KEY-----\n"


def shown(text, encoding="utf-8"):
    return shown_host_files(text.encode(encoding))[0]


@pytest.mark.parametrize("text", [ENCRYPTION, FLOW_KEY, KUBECONFIG, KEY, CERTIFICATE + KEY, POLICY, CERTIFICATE, ""])
@pytest.mark.parametrize(("end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_only_the_secrets_of_a_known_file_are_hidden(text, end, encoding):
    text = text.replace("\n", end)
    assert shown(text, encoding) == text.replace("sesame", "<hidden 1>")


@pytest.mark.parametrize(
    "text",
    [
        "sesame,admin,1,system:masters\n",
        "[Global]\npassword = sesame\n",
        "name: sesame\n",
        "sesame",
        "\0sesame",
        json.dumps(yaml.safe_load(ENCRYPTION)),
        json.dumps(yaml.safe_load(KUBECONFIG), indent=1),
        yaml.dump(yaml.safe_load(ENCRYPTION), default_flow_style=True),
        *(
            ENCRYPTION.replace("secret: sesame", slip)
            for slip in ("secret:sesame", "secrte: sesame", "sesame", "secret: sesame: x", "secret: |\n   sesame")
        ),
        ENCRYPTION + "# the old key: sesame\n",
        ENCRYPTION.replace("key1", "key1 # was sesame"),
        ENCRYPTION.replace("key1", "sesame0a1b2c3d4e5f6g7h8="),
        ENCRYPTION.replace("EncryptionConfiguration", "Policy"),
        KUBECONFIG.replace("https://", "https://me:sesame@"),
        KUBECONFIG + "    exec:\n      args:\n      - sesame\n      env: [{name: A, value: sesame}]\n",
        POLICY + KEY,
        POLICY + "# token: sesame\n",
        POLICY + "url: https://me:sesame@host\n",
        CERTIFICATE.partition("-----END")[0] + KEY + CERTIFICATE,
    ],
)
def test_no_form_or_slip_shows_a_secret_and_a_new_one_still_shows_as_a_change(text):
    before, same, after = shown_host_files(text.encode(), text.encode(), text.replace("sesame", "barley").encode())
    assert ("sesame" in before, "barley" in after) == (False, False)
    assert before == same != after
    assert before.count("\n") == text.count("\n") or "\0" in text


@given(
    st.sampled_from([ENCRYPTION, KUBECONFIG, CERTIFICATE + KEY]),
    st.integers(0, 300),
    st.integers(0, 12),
    st.text(' :"#-\n{[,', max_size=3),
)
def test_a_damaged_file_shows_no_key(text, start, length, typed):
    key = "q83vEjRWeJq8/3v+EjRWeJq83vEjRWeJq83vEjRWeJo="
    damaged = (text[:start] + typed + text[start + length :]).replace("sesame", key)
    assert "EjRWeJ" not in shown(damaged)
