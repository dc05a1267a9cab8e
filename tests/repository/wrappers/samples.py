"""One clean sample of each wrapper. Each sets `--profiling` once, where a test can plant a slip."""

import base64
import json
from textwrap import indent
from urllib.parse import quote

from manifestctl.checking.file import CheckSettings
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.repository.wrappers.check import discovered_report
from manifestctl.repository.wrappers.extra_args import VersionChoice

POLICY = CheckSettings(NEWEST_RECORDED, "node1", 20)
MANIFEST = "/etc/kubernetes/manifests/scheduler.yaml"
POD = """\
apiVersion: v1
kind: Pod
metadata: {name: kube-scheduler, namespace: kube-system}
spec:
  hostNetwork: true
  containers:
  - name: kube-scheduler
    image: example.test/kube-scheduler:v1.34.1
    command:
    - kube-scheduler
    - --profiling=false
"""
OLD_FORM = 'scheduler:\n  extraArgs:\n    v: "2"\n    profiling: "false"\n'
NEW_FORM = 'scheduler:\n  extraArgs:\n  - name: v\n    value: "2"\n  - name: profiling\n    value: "false"\n'
KIND = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"
OPERATION = "- op: add\n  path: {}\n  value: {}\n"


def under(text, depth):
    return indent(text, " " * depth)


def kubeadm(body, version="v1.34.1", api="v1beta4"):
    named = f"kubernetesVersion: {version}\n" if version else ""
    return f"apiVersion: kubeadm.k8s.io/{api}\nkind: ClusterConfiguration\n{named}{body}"


def control_plane(body, api="v1beta1", version="${KUBERNETES_VERSION}"):
    head = f"kind: Secret\n---\napiVersion: controlplane.cluster.x-k8s.io/{api}\nkind: KubeadmControlPlane\nspec:\n"
    return head + (f"  version: {version}\n" if version else "") + f"  kubeadmConfigSpec:\n{under(body, 4)}"


def files(key, content=POD, path=MANIFEST):
    return f"{key}:\n- path: {path}\n  content: |\n{under(content, 4)}"


def cluster_class(operations):
    head = "apiVersion: cluster.x-k8s.io/v1beta1\nkind: ClusterClass\nspec:\n  patches:\n  - definitions:\n"
    return f"{head}    - selector: {{kind: KubeadmControlPlaneTemplate}}\n      jsonPatches:\n{under(operations, 6)}"


def ignition(source, **contents):
    file = {"path": MANIFEST, "contents": {"source": source, **contents}}
    return json.dumps({"ignition": {"version": "3.4.0"}, "storage": {"files": [file]}}, indent=1)


def in_base64(content):
    return (
        f"write_files:\n- path: {MANIFEST}\n  encoding: b64\n  content: {base64.b64encode(content.encode()).decode()}\n"
    )


IN_TEMPLATE = "/spec/template/spec/kubeadmConfigSpec"
# By file name: the kind, and the text.
SAMPLES = {
    "scheduler.yaml": ("pod", POD),
    "scheduler.yaml.j2": (
        "template",
        POD + "{% if debug %}\n    - --v={{ level }}\n{% else %}\n    - --v=1\n{% endif %}\n",
    ),
    "kubeadm-3.yaml": ("kubeadm", kubeadm(OLD_FORM, "v1.30.2", "v1beta3")),
    "kubeadm-4.yaml": (
        "kubeadm",
        "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n---\n" + kubeadm(NEW_FORM),
    ),
    "kube-scheduler+json.yaml": ("patch", OPERATION.format("/spec/containers/0/command/-", "--profiling=false")),
    "kube-scheduler1.yml": (
        "patch",
        "spec:\n  containers:\n  - name: kube-scheduler\n    args:\n    - --profiling=false\n",
    ),
    "kind.yaml": ("kind", f"{KIND}kubeadmConfigPatches:\n- |\n  kind: ClusterConfiguration\n{under(OLD_FORM, 2)}"),
    "kind-node.yaml": (
        "kind",
        f"{KIND}nodes:\n- role: worker\n- image: kindest/node:v1.33.1\n  kubeadmConfigPatchesJSON6902:\n"
        "  - kind: ClusterConfiguration\n    patch: |\n"
        + under(OPERATION.format("/scheduler/extraArgs/profiling", '"false"'), 6),
    ),
    "capi-1.yaml": ("cluster-api", control_plane(f"clusterConfiguration:\n{under(OLD_FORM, 2)}")),
    "capi-2.yaml": ("cluster-api", control_plane(f"clusterConfiguration:\n{under(NEW_FORM, 2)}", "v1beta2")),
    "capi-files.yaml": ("cluster-api", control_plane(files("files"))),
    "class-flag.yaml": (
        "cluster-api",
        cluster_class(
            OPERATION.format(
                f"{IN_TEMPLATE}/clusterConfiguration/scheduler/extraArgs/-", "{name: profiling, value: 'true'}"
            )
        ),
    ),
    "class-file.yaml": (
        "cluster-api",
        cluster_class(
            f"- op: add\n  path: {IN_TEMPLATE}/files\n  valueFrom:\n    template: |\n" + under(files("")[2:], 6)
        ),
    ),
    "talos.yaml": ("talos", "cluster:\n  scheduler:\n    extraArgs:\n      v: 2\n      profiling: false\n"),
    "talos-patch.yaml": ("talos", OPERATION.format("/cluster/scheduler/extraArgs", "\n    profiling: false")),
    "talos-pods.yaml": ("talos", f"version: v1alpha1\nmachine:\n  pods:\n  -\n{under(POD, 4)}"),
    "talos-documents.yaml": (
        "talos",
        "machine: {type: controlplane}\n---\napiVersion: v1alpha1\nkind: KubeSchedulerConfig\n"
        "config: {profiles: []}\nextraArgs:\n  profiling: false\n",
    ),
    "talos-pod.yaml": ("talos", f"apiVersion: v1alpha1\nkind: KubeStaticPodConfig\nname: a\npod:\n{under(POD, 2)}"),
    "talconfig.yaml": (
        "talhelper",
        "clusterName: a\nendpoint: https://a:6443\nnodes:\n- patches:\n  - '@other.yaml'\n  - |-\n"
        + under(OPERATION.format("/cluster/scheduler/extraArgs", "\n    profiling: false"), 4),
    ),
    "k3s.yaml": ("rancher", "token: a\nkube-scheduler-arg+:\n- config=/etc/a.yaml\n- --profiling=false\n- v+=2\n"),
    "rke2-variables.yml": ("nested", "all:\n  vars:\n    config:\n      kube-scheduler-arg: profiling=false\n"),
    "variables.yml": ("nested", f"clusters:\n- name: a\n  config:\n{under(kubeadm(NEW_FORM), 4)}"),
    "tasks.yml": ("nested", f"- name: a\n  copy:\n    content: |\n{under(POD, 6)}"),
    "install.sh": ("script", f"#!/bin/sh\ncat <<-'END' >$1\n{kubeadm(NEW_FORM)}clusterName: $(hostname -s)\n\tEND\n"),
    "user-data": ("cloud-init", "#cloud-config\n" + files("write_files")),
    "quoted.yaml": ("cloud-init", f"write_files:\n- path: {MANIFEST}\n  content: {json.dumps(POD)}\n"),
    "script.yaml": ("cloud-init", files("write_files", f"#!/bin/sh\ncat <<EOF >$FILE\n{POD}EOF\n", "/opt/install")),
    "nested.yaml": ("cloud-init", files("write_files", kubeadm(NEW_FORM), "/run/kubeadm.yaml")),
    "node.bu": (
        "butane",
        f"variant: fcos\nstorage:\n  files:\n  - path: {MANIFEST}\n    contents:\n      inline: |\n{under(POD, 8)}",
    ),
    "node.ign": ("butane", ignition(f"data:,{quote(POD)}")),
}


def report(text, name="sample.yaml", version=""):
    content = text if isinstance(text, bytes) else text.encode()
    return discovered_report(f"/repository/{name}", content, POLICY, VersionChoice(version))


def found(text, name="sample.yaml", version=""):
    """Severity, rule and the text of the line, for each finding."""
    findings = report(text, name, version).findings
    return [(each.severity, each.rule, text.splitlines()[each.place.line - 1].strip()) for each in findings]
