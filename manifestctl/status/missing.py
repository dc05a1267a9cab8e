"""Finds the control-plane components that belong on this node and have no manifest."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence

from manifestctl.components.api_server import ApiServer
from manifestctl.components.etcd import Etcd
from manifestctl.components.kubeadm import LOCAL_ETCD, PKI, PODS
from manifestctl.components.programs import COMPONENTS
from manifestctl.findings import Json
from manifestctl.kubelet.leftovers import looks_like_copy
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node import proc
from manifestctl.node.discovery.address import is_this_node
from manifestctl.node.discovery.site import Site
from manifestctl.pod.command_line import programs_of
from manifestctl.status.etcd_data import return_advice
from manifestctl.status.pod_status import FileState, PodStatus
from manifestctl.store.revisions import History, Revision, removed_manifests
from manifestctl.store.state import Store


def with_missing(site: Site, pods: Sequence[PodStatus], store: Store) -> list[PodStatus]:
    """Adds a row for each missing component. It takes the place of the orphan that such a pod is while it ends."""
    present = {program: pod.spec for pod in pods if pod.spec for program in programs_of(pod.spec)}
    recorded = dict(_recorded(site, store))
    rows = list(pods)
    for program in PODS:
        pod, revision = recorded.get(program) or (
            PodStatus(f"kube-system/{program}", f"{program}.yaml", FileState.MISSING),
            None,
        )
        has_file = any(one.file and (one.pod == pod.pod or one.file == pod.file) for one in pods)
        if program in present or has_file or _runs_elsewhere(site, program, present):
            continue
        if evidence := _evidence(site, program, present, revision):
            orphan = next((one for one in rows if one.pod == pod.pod), pod)
            fix = pod.fix or _way_back(site, program, pod.file or "")
            missing = orphan._replace(
                file=pod.file, state=FileState.MISSING, reason=f"its manifest is gone, {evidence}", fix=fix
            )
            rows = [*(one for one in rows if one is not orphan), missing]
    return rows


def _recorded(site: Site, store: Store) -> Iterator[tuple[str, tuple[PodStatus, Revision]]]:
    """Yields each program whose manifest has a history and is gone, with the last revision of that manifest."""
    for name, content in removed_manifests(store).items():
        manifest = Manifest(content, site.release, site.node_name)
        revisions = History(store, name).revisions()
        for program in programs_of(manifest.pod) if not manifest.rejections else ():
            # A spare copy, or a second scheduler, is not the component itself.
            if manifest.pod["metadata"]["name"] == program and not looks_like_copy(name):
                fix = return_advice("rollback", name, manifest, site)
                yield program, (PodStatus(manifest.name, name, FileState.MISSING, fix=fix), revisions[-1])


def _runs_elsewhere(site: Site, program: str, present: Mapping[str, Json]) -> bool:
    # The kernel keeps 15 bytes of a process's name.
    if site.owner and any(proc.named({program.encode()[:15]})):
        return True
    server = ApiServer.of(present.get(ApiServer.program, {})) if program == Etcd.program else None
    return server is not None and not any(is_this_node(host) for host, _ in server.etcd_addresses)


def _evidence(site: Site, program: str, present: Mapping[str, Json], last: Revision | None) -> str:
    """Says why the program belongs here, or returns an empty string."""
    # A file that we took out ourselves was meant to go, unless the other manifests need it.
    if last and (last.sha256 or last.is_observed):
        return "and manifestctl did not take it out"
    if site.owner and site.owner.distribution != "kubeadm":
        return ""
    has_leftover = os.path.exists(os.path.join(_parent(site), PODS[program].leftover))
    if program == Etcd.program:
        server = ApiServer.of(present.get(ApiServer.program, {}))
        is_stacked = server and server.etcd_servers == [LOCAL_ETCD]
        is_kubeadms = has_leftover or (server and server.setting("etcd-cafile") == f"{PKI}/etcd/ca.crt")
        return f"but {ApiServer.program} uses an etcd on this node" if is_stacked and is_kubeadms else ""
    others = [name for name, kind in COMPONENTS.items() if kind.needs and name in present]
    if len(others) > 1 or (others and has_leftover):
        return f"but this node runs {' and '.join(others)}"
    return ""


def _way_back(site: Site, program: str, file: str) -> str:
    # People stop a component by moving its manifest one level up.
    moved = os.path.join(_parent(site), file)
    if os.path.isfile(moved):
        return f"manifestctl apply -f {shlex.quote(moved)} puts back the copy that is there"
    return kubeadm_advice(program)


def kubeadm_advice(program: str) -> str:
    command = f"kubeadm init phase {PODS[program].phase} --config FILE"
    return f"`{command}` writes it anew without your edits, where FILE is the kubeadm config of this cluster"


def _parent(site: Site) -> str:
    return os.path.dirname(os.path.abspath(site.directory))
