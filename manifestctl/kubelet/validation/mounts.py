"""Checks how a container uses the pod's volumes."""

from manifestctl.findings import FieldPath, Json, quoted
from manifestctl.kubelet.validation.checks import choice, distinct, each, every, one_of, only_with, struct
from manifestctl.kubelet.validation.formats import INNER_PATH, NO_PARENT_STEP
from manifestctl.kubelet.validation.review import Review

PROPAGATION = one_of("None", "HostToContainer", "Bidirectional")
RECURSION = one_of("Disabled", "Enabled", "IfPossible")
RECURSIVE_MOUNT = every(
    only_with("recursiveReadOnly", "readOnly", True), only_with("recursiveReadOnly", "mountPropagation", "None", None)
)
ONE_SUB_PATH = choice(["subPath", "subPathExpr"])


def volume_name(name: str, field: FieldPath, review: Review) -> None:
    if name not in review.volumes:
        meant = review.nearest(name, review.volumes)
        fix = f"write {quoted(meant)}, or add the volume" if meant else "add a volume of that name to spec.volumes"
        review.reject("unknown-volume", field, f"spec.volumes has no volume named {quoted(name)}", fix)


def _propagation(mode: str, field: FieldPath, review: Review) -> None:
    PROPAGATION(mode, field, review)
    if mode == "Bidirectional" and not review.container.get("securityContext", {}).get("privileged"):
        fix = "write HostToContainer, or set securityContext.privileged: true"
        review.conflict(field, "is Bidirectional, which only a privileged container may use", fix)


def _options(mount: Json, field: FieldPath, review: Review) -> None:
    if mount.get("recursiveReadOnly") in ("Enabled", "IfPossible"):
        RECURSIVE_MOUNT(mount, field, review)
    if "subPath" in mount or "subPathExpr" in mount:
        ONE_SUB_PATH(mount, field, review)
        if "image" in review.volumes.get(mount.get("name", ""), ()) and review.release.has("image-volume-bans-subpath"):
            review.forbidden((*field, "subPath" if "subPath" in mount else "subPathExpr"), "for an image volume")


def _block_volume(name: str, field: FieldPath, review: Review) -> None:
    volume_name(name, field, review)
    if name in review.volumes and review.volumes[name].keys().isdisjoint(("persistentVolumeClaim", "ephemeral")):
        review.conflict(field, "names a volume that is not a claim", "use volumeMounts and a hostPath instead")


MOUNT = struct(
    _options,
    required="name mountPath",
    name=volume_name,
    subPath=INNER_PATH,
    subPathExpr=INNER_PATH,
    mountPropagation=_propagation,
    recursiveReadOnly=RECURSION,
    bindMountOptions=each(one_of("noexec", "nodev", "nosuid")),
)
MOUNTS = each(MOUNT, unique="mountPath")
DEVICES = each(struct(required="name devicePath", name=_block_volume, devicePath=NO_PARENT_STEP))


def devices(items: list[Json], field: FieldPath, review: Review) -> None:
    """No name or path may occur twice among the devices, or in both a device and a mount."""
    DEVICES(items, field, review)
    mounts = review.container.get("volumeMounts", ())
    for key, mount_key in (("name", "name"), ("devicePath", "mountPath")):
        mounted = {mount.get(mount_key): (*field[:-1], "volumeMounts", index) for index, mount in enumerate(mounts)}
        own = [((*field, index, key), device.get(key)) for index, device in enumerate(items)]
        distinct([*((place, value) for value, place in mounted.items()), *own], review)
