"""Checks volumes on network and cloud storage."""

import re

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.validation.checks import anything, between, choice, needs, one_of, struct, text, when
from manifestctl.kubelet.validation.formats import INNER_PATH, LABEL, SUBDOMAIN, is_subdomain
from manifestctl.kubelet.validation.review import Review, size

BYTE = between(0, 255)
NAMED = struct(required="name")
HOST_AND_PORT = r"(?:\[[^\[\]]*\]|[^\[\]:]*):[^\[\]:]*"


def _is_iscsi_name(name: str) -> bool:
    if not name.startswith("iqn"):
        return bool(re.fullmatch(r"eui.[A-Za-z0-9]{16}|naa.[A-Za-z0-9]{32}", name))
    # Only the end has to be well formed. Searching it backwards, from each colon, keeps the time linear.
    ending = re.split(r"[,;*&$| \t\n\f\r]", name)[-1]
    return bool(re.search(r":[A-Za-z0-9.-]+\.[0-9]{2}-[0-9]{4}\.nqi", ending[-2::-1]))


ISCSI_NAME = text(_is_iscsi_name, "an iSCSI name such as iqn.2001-04.com.example:disk1")


def _fibre_channel_lun(source: Json, field: FieldPath, review: Review) -> None:
    if source.get("targetWWNs") and "lun" in source:
        BYTE(source["lun"], (*field, "lun"), review)


def _flex_options(options: dict[str, str], field: FieldPath, review: Review) -> None:
    for key in options:
        if f".{key.partition('/')[0].lower()}".endswith((".kubernetes.io", ".k8s.io")):
            review.forbidden((*field, key), "because kubernetes.io and k8s.io are reserved", "rename the option")


BLOB_DISK = struct(diskURI=text(lambda uri: uri.startswith("https://"), "an https:// address unless kind is Managed"))
MANAGED_DISK = struct(diskURI=text(lambda uri: uri.startswith("/subscriptions/"), "a path under /subscriptions/"))
REGISTRIES = text(lambda pairs: all(re.fullmatch(HOST_AND_PORT, pair) for pair in pairs.split(",")), "host:port,...")

DRIVERS = {
    "awsElasticBlockStore": struct(required="volumeID", partition=BYTE),
    "azureDisk": struct(
        when("kind", {"Shared": BLOB_DISK, "Dedicated": BLOB_DISK, "Managed": MANAGED_DISK}),
        required="diskName diskURI",
        cachingMode=one_of("None", "ReadOnly", "ReadWrite"),
        kind=one_of("Shared", "Dedicated", "Managed"),
    ),
    "azureFile": struct(required="secretName shareName"),
    "cephfs": struct(required="monitors"),
    "cinder": struct(required="volumeID", secretRef=NAMED),
    "csi": struct(
        required="driver",
        driver=text(lambda name: size(name) <= 63 and is_subdomain(name.lower()), "a domain of at most 63 characters"),
        nodePublishSecretRef=struct(required="name", name=SUBDOMAIN),
    ),
    "fc": struct(choice(["targetWWNs", "wwids"]), needs("lun", "targetWWNs"), _fibre_channel_lun),
    "flexVolume": struct(required="driver", options=_flex_options),
    "flocker": struct(
        choice(["datasetName", "datasetUUID"]), datasetName=text(lambda name: "/" not in name, "a name without '/'")
    ),
    "gcePersistentDisk": struct(required="pdName", partition=BYTE),
    "gitRepo": struct(required="repository", directory=INNER_PATH),
    "glusterfs": struct(required="endpoints path"),
    "iscsi": struct(
        needs("secretRef", "chapAuthDiscovery"),
        needs("secretRef", "chapAuthSession"),
        required="targetPortal iqn",
        iqn=ISCSI_NAME,
        initiatorName=ISCSI_NAME,
        lun=BYTE,
    ),
    "nfs": struct(required="server path", path=text(lambda path: path[0] == "/", "an absolute path", "/{}".format)),
    "photonPersistentDisk": struct(required="pdID"),
    "portworxVolume": struct(required="volumeID"),
    "quobyte": struct(
        required="registry volume",
        registry=REGISTRIES,
        tenant=text(lambda tenant: size(tenant) <= 64, "at most 64 characters"),
    ),
    "rbd": struct(required="monitors image"),
    "scaleIO": struct(required="gateway system volumeName"),
    "storageos": struct(required="volumeName", volumeName=LABEL, volumeNamespace=LABEL, secretRef=NAMED),
    "vsphereVolume": struct(required="volumePath"),
}


def storage_driver(volume: Json, field: FieldPath, review: Review) -> None:
    """`field` leads to the source within `volume`."""
    driver = str(field[-1])
    source = volume[driver]
    DRIVERS.get(driver, anything)(source, field, review)
    if "initiatorName" in source and size(volume.get("name", "") + source.get("targetPortal", "")) > 63:
        complaint = "is set, so the volume's name and targetPortal may have only 63 characters together"
        review.conflict((*field, "initiatorName"), complaint, "shorten the volume's name")
