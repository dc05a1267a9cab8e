"""Tells the edits in a pod from what kubeadm wrote, although another release of kubeadm may have written it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from manifestctl.components.component import Component
from manifestctl.components.kubeadm import (
    FLEX_VOLUMES,
    JOIN_FLAGS,
    PODS,
    PROBE_PATHS,
    RELEASE_FLAGS,
    TRUST_STORES,
    VITAL_FLAGS,
)
from manifestctl.components.programs import components_of
from manifestctl.kubelet.quantity import amount
from manifestctl.upgrades.outline import FLAGS, Keyed, Outline, Steps

# The lists whose items are only of use whole.
WHOLE_ITEMS = ("env", "ports", "volumes", "volumeMounts")
NOUNS = {"env": "the variable", "volumes": "the volume", "volumeMounts": "the mount", "containers": "the container"}
OPTIONAL_VOLUMES = {**TRUST_STORES, "flexvolume-dir": FLEX_VOLUMES}
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class Edit(NamedTuple):
    """One flag or field, with kubeadm's value and the edited one. None stands for absence."""

    path: Steps
    stock: Any
    value: Any

    @property
    def name(self) -> str:
        """Names it without its value, which may be a secret."""
        path = self.path
        if path[0] == FLAGS:
            name = f"--{path[1]}"
        elif path[1:] and path[-2] in NOUNS:
            name = f"{NOUNS[path[-2]]} {path[-1]}"
        else:
            name = ".".join(map(str, path[3:] if path[1] == "containers" else path))
        return f"the removal of {name}" if self.value is None else name

    @property
    def is_proxy_setting(self) -> bool:
        """Whether kubeadm copies it from the environment in which it happens to run."""
        return self.path[-2] == "env" and str(self.path[-1]).lower().endswith("_proxy")


def edits_of(stock: Outline, pod: Outline, earlier: Sequence[Outline] = ()) -> list[Edit]:
    """Returns what has been done to `pod`, given what kubeadm writes now and the pod's `earlier` contents."""
    return [
        edit
        for edit in differences(stock, pod)
        if not _is_kubeadms(edit, stock, pod) and (edit.value is not None or _was_removed(edit, pod, earlier))
    ]


def without(pod: Outline, edits: Sequence[Edit]) -> Outline:
    return pod.with_values({edit.path: edit.stock for edit in edits})


def differences(stock: Outline, pod: Outline) -> Iterator[Edit]:
    # A side without flags has them out of reach, in a script.
    if stock.flags and pod.flags:
        yield from _differences((FLAGS,), stock.flags, pod.flags)
    yield from _differences((), stock.fields, pod.fields)


def _differences(path: Steps, stock: Any, value: Any) -> Iterator[Edit]:
    if stock == value:
        return
    is_list = isinstance(stock, Keyed | None) and isinstance(value, Keyed | None)
    is_whole = path[1:] and path[-2] in WHOLE_ITEMS
    if is_list or (type(stock) is dict and type(value) is dict and not is_whole):
        stock, value = stock or {}, value or {}
        for key in {**value, **stock}:
            yield from _differences((*path, key), stock.get(key), value.get(key))
    else:
        yield Edit(path, stock, value)


def _is_kubeadms(edit: Edit, stock: Outline, pod: Outline) -> bool:
    """Whether the pod's value is the same in another spelling, or what kubeadm writes in another release or phase."""
    path, value = edit.path, edit.value
    if path[0] == FLAGS:
        known = {**PODS[pod.target].fixed_flags, **RELEASE_FLAGS.get(pod.target, {})}
        return path[1] in JOIN_FLAGS or (edit.stock is None and value == [f"--{path[1]}={known.get(str(path[1]))}"])
    if path[-2:] == ("httpGet", "path"):
        return value in PROBE_PATHS.get((pod.target, str(path[-3])), ())
    if path[-2:] == ("httpGet", "port"):
        return _port(edit.stock, stock) == _port(value, pod)
    if path[-2] in ("requests", "limits") and edit.stock and value:
        return amount(edit.stock).nanos == amount(value).nanos
    if edit.stock is None and path[-2] in ("volumes", "volumeMounts"):
        place = value.get("mountPath") or value.get("hostPath", {}).get("path")
        return (value.get("name"), place) in OPTIONAL_VOLUMES.items()
    return False


def _port(port: object, pod: Outline) -> object:
    ports = pod.at(("spec", "containers", pod.target, "ports"))
    named = {one.get("name"): number for number, one in ports.items()} if isinstance(ports, Keyed) else {}
    return named.get(port, port)


def _was_removed(edit: Edit, pod: Outline, earlier: Sequence[Outline]) -> bool:
    """What a pod lacks may instead be new in kubeadm or in its configuration, and waiting for the next upgrade."""
    path, stock = edit.path, PODS[pod.target]
    if path[0] == FLAGS:
        is_always_written = path[1] in stock.fixed_flags or path[1] in stock.certificates
    else:
        is_always_written = not set(path).isdisjoint(stock.fixed_fields)
    spans_releases = path[0] == FLAGS and path[1] not in RELEASE_FLAGS.get(pod.target, {})
    comparable = (one for one in earlier if spans_releases or one.image == pod.image)
    return is_always_written or any(one.at(path) is not None for one in comparable)


def vital_edits(pod: Outline, upgraded: Outline, edits: Sequence[Edit], resolve: Callable[[str], str]) -> list[Edit]:
    """Returns the edits for want of which `upgraded` does not find the pod's data or keys. `resolve` follows links."""

    def cut_off(other: Outline) -> set[str]:
        after = _sources(other, resolve)
        return {flag for flag, sources in before.items() if not _still_finds(flag, sources, after.get(flag, set()))}

    before = _sources(pod, resolve)
    lost = cut_off(upgraded)
    return [edit for edit in edits if lost & cut_off(without(pod, [edit]))] if lost else []


def _still_finds(flag: str, before: set[str], after: set[str]) -> bool:
    # Any member of an etcd has all of its data.
    return bool(before & after) if flag == "etcd-servers" and before else before <= after


def _sources(pod: Outline, resolve: Callable[[str], str]) -> dict[str, set[str]]:
    """Returns where each vital flag leads. A path is that of the host."""
    return {
        flag: {_source(component, flag, value, resolve) for value in _values(component, flag)}
        for component in components_of(pod.pod)
        for flag in VITAL_FLAGS.get(component.program, ())
    }


def _values(component: Component, flag: str) -> list[str]:
    is_list = flag.startswith("etcd-servers") or len(component.line.uses(flag)) > 1
    return list(filter(None, (component.items(flag) or ()) if is_list else [component.setting(flag)]))


def _source(component: Component, flag: str, value: str, resolve: Callable[[str], str]) -> str:
    if flag.endswith(("-dir", "-file", "-config")):
        return resolve(path) if (path := component.mounts.host_path(value)) else f"{value} in the pod"
    address = component.setting("advertise-address")
    for host in (*LOOPBACK, address, f"[{address}]"):
        value = value.replace(f"//{host}:", "//localhost:")
    return value.strip("/")
