"""Changes to kubeadm's command lines, each with the findings that it must give.

A line is `FINDINGS | PROGRAM CHANGE...`; see `kubeadm_pod` for the changes. Every error here is one at which the real
program exits, and every line without one is one with which it serves.
"""

import shlex
from typing import NamedTuple

FATAL = r"""
unknown-flag | api --audit-polcy-file=/etc/kubernetes/pki/audit.yaml
unknown-flag | api --insecure-port=0
unknown-flag | api --oidc-issuer-url=https://id.example --oidc-clientid=cluster
unknown-flag | api --terminated-pod-gc-threshold=10
unknown-flag | manager --pod-eviction-timeout=5m
unknown-flag | scheduler --port=0
unknown-flag | etcd --snapshot_count=5
unknown-flag | etcd --quota-backend-byte=1
unknown-feature-gate | api --feature-gates=CSIMigration=true
unknown-feature-gate | manager --feature-gates=RotateKubeletServerCertificates=true
unknown-feature-gate | scheduler --feature-gates=APIServerIdentity=true,apiserveridentity=true
unknown-feature-gate | api --feature-gates=wardle:APIServerIdentity=true
unknown-admission-plugin | api --enable-admission-plugins=NodeRestriction,PodSecurityPolicy
unknown-admission-plugin | api --disable-admission-plugins=AlwaysPullImage
flag-with-space | api '+--profiling false'
flag-with-space | api '+--audit-log-maxage = 30'
flag-with-space | api '+--profiling=false --audit-log-maxage=30'
flag-with-space | api '+--profiling: false'
flag-with-space | etcd '+--max-wals 5'
flag-dashes | api +-profiling=false
flag-dashes | scheduler +---profiling=false
flag-dashes | etcd +---max-wals=5
stray-argument | api +--profiling +false
stray-argument | api +profiling=false
stray-argument | api '+ --profiling=false'
stray-argument | api '+- --profiling=false'
stray-argument | manager '+-- profiling=false'
stray-argument | etcd +--enable-pprof +true
stray-argument | etcd +
literal-quotes | api '--profiling="false"'
literal-quotes | api "--client-ca-file='/etc/kubernetes/pki/ca.crt'"
literal-quotes | api '--feature-gates="APIServerIdentity=true"'
literal-quotes | api '--enable-admission-plugins="NodeRestriction,PodSecurity"'
literal-quotes | api '+"--profiling=false"'
flag-value | api --anonymous-auth=yes
flag-value | api --profiling=
flag-value | api '--profiling=false '
flag-value | api +--audit-log-maxage
flag-value | api --audit-log-maxsize=100MB
flag-value | api --audit-log-maxage=08
flag-value | api --event-ttl=1d
flag-value | api --request-timeout=60
flag-value | api --v=debug
flag-value | api --bind-address=[::]
flag-value | api --bind-address=192.000.2.10
flag-value | api --secure-port=0
flag-value | api --service-node-port-range=30000:32767
flag-value | api --service-node-port-range=32767-30000
flag-value | api --service-cluster-ip-range=10.96.0.0
flag-value | api --service-cluster-ip-range=10.96.0.0/12,10.0.0.0/24
flag-value | api '--service-cluster-ip-range=10.96.0.0/12, fd00::/108'
flag-value | api --authorization-mode=Node,rbac
flag-value | api '--authorization-mode=Node, RBAC'
flag-value | api --enable-admission-plugins=NodeRestriction,
flag-value | api '--enable-admission-plugins=NodeRestriction, PodSecurity'
flag-value | api --feature-gates=APIServerIdentity
flag-value | api --feature-gates=APIServerIdentity=on
flag-value | api --tls-min-version=1.2
flag-value | api --tls-cipher-suites=ECDHE-RSA-AES128-GCM-SHA256
flag-value | api --runtime-config=batch/v2alpha1=true
flag-value | api --runtime-config=api/all
flag-value | api --logging-format=yaml
flag-value | api --storage-backend=etcd2
flag-value | api --endpoint-reconciler-type=leases
flag-value | api --service-account-max-token-expiration=10m
flag-value | api --audit-log-path=- --audit-policy-file=/etc/kubernetes/pki/audit.yaml --audit-log-format=yaml
flag-value | api --audit-log-path=- --audit-policy-file=/etc/kubernetes/pki/audit.yaml --audit-log-mode=async
flag-value | api --audit-log-path=- --audit-policy-file=/etc/kubernetes/pki/audit.yaml --audit-log-maxage=-1
flag-value | api --oidc-issuer-url=http://id.example --oidc-client-id=cluster
flag-value | api --oidc-issuer-url=https://id.example --oidc-client-id=cluster --oidc-signing-algs=HS256
flag-value | api --oidc-issuer-url=https://id.example --oidc-client-id=cluster --oidc-required-claim=email
flag-value | api '--client-ca-file=/etc/kubernetes/pki/ca.crt \'
flag-value | manager --controllers=*,-tokencleaners
flag-value | manager --leader-elect-resource-lock=endpoints
flag-value | manager --terminated-pod-gc-threshold=3000000000
flag-value | scheduler --tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
flag-value | etcd --quota-backend-bytes=8GB
flag-value | etcd --heartbeat-interval=100ms
flag-value | etcd --initial-cluster-state=Existing
flag-value | etcd --auto-compaction-retention=1d
flag-value | etcd --auto-compaction-retention=1 --auto-compaction-mode=daily
flag-value | etcd --listen-metrics-urls=0.0.0.0:2381
flag-value | etcd --listen-metrics-urls=http://127.0.0.1:2381/
flag-value | etcd --listen-metrics-urls=http://node1:2381
flag-value | etcd --cipher-suites=ECDHE-RSA-AES128-GCM-SHA256
missing-flag | api !etcd-servers
missing-flag | api !service-account-issuer
missing-flag | api !etcd-keyfile
missing-flag | api --oidc-issuer-url=https://id.example
missing-flag | api --authorization-mode=Node,RBAC,Webhook
missing-flag | api --authorization-policy-file=/etc/kubernetes/pki/audit.yaml
missing-flag | api --enable-admission-plugins=NodeRestriction,EventRateLimit
missing-flag | api --enable-admission-plugins=NodeRestriction,ImagePolicyWebhook
missing-flag | api --encryption-provider-config-automatic-reload=true
missing-flag | manager --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
missing-flag | manager !kubeconfig
missing-flag | etcd !advertise-client-urls
missing-flag | etcd !key-file
conflicting-flags | api +--authorization-mode=RBAC
conflicting-flags | api --disable-admission-plugins=NodeRestriction
conflicting-flags | api --authorization-config=/etc/kubernetes/pki/audit.yaml
conflicting-flags | api --authentication-config=/etc/kubernetes/pki/audit.yaml --oidc-username-claim=email
conflicting-flags | manager --cluster-signing-kubelet-client-cert-file=/etc/kubernetes/pki/ca.crt
conflicting-flags | manager --leader-elect-renew-deadline=30s
conflicting-flags | etcd --heartbeat-interval=500
conflicting-flags | etcd --listen-metrics-urls=http://127.0.0.1:2381,http://0.0.0.0:2381
unmounted-path | api --encryption-provider-config=/etc/kubernetes/encryption.yaml
unmounted-path | api --admission-control-config-file=/etc/kubernetes/pki-old/admission.yaml
unmounted-path | api --token-auth-file=tokens.csv
unmounted-path | api --tls-sni-cert-key=/etc/kubernetes/pki/apiserver.crt,/etc/sni.key:api.example
unmounted-path | scheduler --config=/etc/kubernetes/scheduler.yaml
unmounted-path | scheduler --kubeconfig=/etc/kubernetes/scheduler.conf/config
unmounted-path | etcd --trusted-ca-file=/etc/kubernetes/pki/other-ca.crt
path-is-directory | api --client-ca-file=/etc/kubernetes/pki
"""

SERVED = r"""
| api
| api !secure-port --secure_port=6443 +-v3 +--event-ttl +1h30m + \
  --max-requests-inflight=1_000 --min-request-timeout=0x10 \
  '--feature-gates=APIServerIdentity = true, AllAlpha=false,' '--enable-admission-plugins="NodeRestriction"' \
  +--enable-admission-plugins=AlwaysPullImages +--service-account-issuer=https://old.example --tls-min-version= \
  --audit-log-format=unused --runtime-config=api/all=true,apps/v1,batch/v1/jobs=1 +--profiling
| api --audit-log-path=- --audit-policy-file=/etc/kubernetes/pki/audit.yaml --service-node-port-range=80+100 \
  --tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 --tls-min-version=VersionTLS13
| manager --controllers=*,-ttl,-job-controller,tokencleaner --leader-elect-lease-duration=1m \
  --leader-elect-renew-deadline=30s --cloud-config=/etc/unused.conf +-v +2
| scheduler --bind-address=0.0.0.0 --kube-api-qps=1e2
| etcd +-max-wals +5 --auto-compaction-retention=1h --heartbeat-interval=200 --quota-backend-bytes=8589934592
warning literal-quotes | api --oidc-issuer-url=https://id.example --oidc-client-id=c '--oidc-groups-prefix="corp:"'
warning repeated-flag | scheduler +--leader-elect=false
note repeated-flag | scheduler +--leader-elect=true
note deprecated-flag | manager --node-sync-period=10s
note idle-audit | api --audit-log-path=-
"""


class Mistake(NamedTuple):
    findings: list[str]
    program: str
    changes: list[str]

    def __str__(self):
        return " ".join([self.program, *self.changes])[:90]


def _read(text, severity=""):
    for line in text.replace("\\\n", "").strip().splitlines():
        finding, _, rest = line.partition("|")
        program, *changes = shlex.split(rest)
        yield Mistake([severity + finding.strip()] if finding else [], program, changes)


FATAL_MISTAKES, SERVED_CHANGES = list(_read(FATAL, "error ")), list(_read(SERVED))
