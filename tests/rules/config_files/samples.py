"""Config files that the programs accept."""

import base64

from tests.rules.config_files.roots import EXTRA

KEY = base64.b64encode(b"thirty-two bytes of a secret key").decode()
TOKEN = "k3zq81.x7f2m9w4b6t0v5ra"
PRIVATE = base64.b64encode(b"-----BEGIN PRIVATE KEY-----\nc2VjcmV0IGtleQ==\n-----END PRIVATE KEY-----\n").decode()
CERTIFICATE = base64.b64encode(b"-----BEGIN CERTIFICATE-----\nMIIAAgUA\n-----END CERTIFICATE-----\n").decode()
GROUP = "apiVersion: apiserver.config.k8s.io"

AUDIT = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n  verbs: [delete]\n"
ENCRYPTION = f"""\
{GROUP}/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc:
      keys:
      - name: first
        secret: {KEY}
  - identity: {{}}
"""
KMS = ENCRYPTION.replace("identity: {}", "kms: {apiVersion: v2, name: vault, endpoint: 'unix:///run/kms/socket'}")
AUTHENTICATION = f"{GROUP}/v1beta1\nkind: AuthenticationConfiguration\n"
ANONYMOUS = AUTHENTICATION + "anonymous:\n  enabled: true\n  conditions: [{path: /livez}, {path: /readyz}]\n"
SCHEDULER = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
"""
ADMISSION = f"{GROUP}/v1\nkind: AdmissionConfiguration\nplugins:\n- name: ImagePolicyWebhook\n  path: images.yaml\n"
IMAGES = f"imagePolicy:\n  kubeConfigFile: {EXTRA}/hook/hook.conf\n"
KUBECONFIG = f"""\
apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {CERTIFICATE}
    server: https://192.0.2.10:6443
  name: kubernetes
contexts:
- context:
    cluster: kubernetes
    user: scheduler
  name: main
current-context: main
kind: Config
preferences: {{}}
users:
- name: scheduler
  user:
    client-certificate-data: {CERTIFICATE}
    client-key-data: {PRIVATE}
    token: {TOKEN}
"""
HOOK = KUBECONFIG.replace(f"certificate-authority-data: {CERTIFICATE}", "certificate-authority: ../ca.crt")
IMAGE_FILES = {"config.yaml": ADMISSION, "images.yaml": IMAGES, "hook/hook.conf": HOOK}
IMAGE_FLAGS = (f"--admission-control-config-file={EXTRA}/config.yaml", "--enable-admission-plugins=ImagePolicyWebhook")
