"""The few protobuf messages that we exchange: CRI v1, containerd's snapshots, gRPC's health check and etcd's v3 API.

Each has only the fields that are read or sent; protobuf skips the rest. Enums travel as integers.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError as DecodeError

# name: (number, type). A type that ends in [] is repeated, and a map is a repeated Pair.
MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Empty": {},
    "Pair": {"key": (1, "string"), "value": (2, "string")},
    "Lookup": {"id": (1, "string"), "verbose": (2, "bool")},
    "PodName": {"name": (1, "string"), "uid": (2, "string"), "namespace": (3, "string")},
    "Sandbox": {
        "id": (1, "string"),
        "metadata": (2, "PodName"),
        "state": (3, "int32"),
        "created_at": (4, "int64"),
        "labels": (5, "Pair[]"),
        "annotations": (6, "Pair[]"),
    },
    "Sandboxes": {"items": (1, "Sandbox[]")},
    "Network": {"ip": (1, "string")},
    "SandboxStatus": {"network": (5, "Network")},
    "SandboxAnswer": {"status": (1, "SandboxStatus")},
    "ContainerName": {"name": (1, "string"), "attempt": (2, "uint32")},
    "ImageName": {"image": (1, "string")},
    "ContainerFilter": {"sandbox_id": (3, "string")},
    "ContainerQuery": {"filter": (1, "ContainerFilter")},
    "Container": {"id": (1, "string"), "sandbox_id": (2, "string")},
    "Containers": {"items": (1, "Container[]")},
    "Mount": {"container_path": (1, "string"), "host_path": (2, "string"), "readonly": (3, "bool")},
    "ContainerStatus": {
        "id": (1, "string"),
        "metadata": (2, "ContainerName"),
        "state": (3, "int32"),
        "created_at": (4, "int64"),
        "started_at": (5, "int64"),
        "finished_at": (6, "int64"),
        "exit_code": (7, "int32"),
        "image": (8, "ImageName"),
        "image_ref": (9, "string"),
        "reason": (10, "string"),
        "message": (11, "string"),
        "mounts": (14, "Mount[]"),
        "log_path": (15, "string"),
    },
    "ContainerAnswer": {"status": (1, "ContainerStatus"), "info": (2, "Pair[]")},
    "Stop": {"container_id": (1, "string"), "timeout": (2, "int64")},
    "Exec": {"container_id": (1, "string"), "command": (2, "string[]"), "timeout": (3, "int64")},
    "ExecAnswer": {"stdout": (1, "bytes"), "stderr": (2, "bytes"), "exit_code": (3, "int32")},
    "ImageQuery": {"image": (1, "ImageName"), "verbose": (2, "bool")},
    "Number": {"value": (1, "int64")},
    "Image": {
        "id": (1, "string"),
        "tags": (2, "string[]"),
        "digests": (3, "string[]"),
        "uid": (5, "Number"),
        "username": (6, "string"),
    },
    "Images": {"items": (1, "Image[]")},
    "ImageAnswer": {"image": (1, "Image"), "info": (2, "Pair[]")},
    "SnapshotQuery": {"snapshotter": (1, "string"), "key": (2, "string"), "parent": (3, "string")},
    "SnapshotMount": {"type": (1, "string"), "source": (2, "string"), "options": (4, "string[]")},
    "SnapshotMounts": {"mounts": (1, "SnapshotMount[]")},
    "HealthQuery": {"service": (1, "string")},
    "HealthAnswer": {"status": (1, "int32")},
    "EtcdHeader": {"member_id": (2, "uint64"), "revision": (3, "int64")},
    "EtcdMember": {"id": (1, "uint64"), "name": (2, "string"), "urls": (4, "string[]"), "is_learner": (5, "bool")},
    "EtcdMembers": {"members": (2, "EtcdMember[]")},
    "EtcdStatus": {
        "header": (1, "EtcdHeader"),
        "version": (2, "string"),
        "size": (3, "int64"),
        "leader": (4, "uint64"),
        "committed": (5, "uint64"),
        "applied": (7, "uint64"),
        "is_learner": (10, "bool"),
    },
    "EtcdSuccessor": {"id": (1, "uint64")},
    "EtcdChunk": {"blob": (3, "bytes")},
    "EtcdRange": {
        "key": (1, "bytes"),
        "end": (2, "bytes"),
        "limit": (3, "int64"),
        "is_local": (7, "bool"),
        "keys_only": (8, "bool"),
    },
    "EtcdPut": {"key": (1, "bytes"), "value": (2, "bytes"), "lease": (3, "int64")},
    "EtcdGrant": {"seconds": (1, "int64")},
    "EtcdLeaseName": {"id": (1, "int64")},
    "EtcdLease": {"id": (2, "int64")},
    "EtcdAlarmQuery": {"action": (1, "int32"), "member_id": (2, "uint64"), "alarm": (3, "int32")},
    "EtcdAlarm": {"member_id": (1, "uint64"), "alarm": (2, "int32")},
    "EtcdAlarms": {"alarms": (2, "EtcdAlarm[]")},
    "EtcdEntry": {
        "key": (1, "bytes"),
        "created": (2, "int64"),
        "written": (3, "int64"),
        "value": (5, "bytes"),
        "lease": (6, "int64"),
    },
    "EtcdPage": {
        "header": (1, "EtcdHeader"),
        "entries": (2, "EtcdEntry[]"),
        "count": (4, "int64"),
    },
    # Kubernetes' objects as they are stored. A time is a Number of seconds.
    "StoredObject": {"content": (2, "bytes")},
    "StoredMetadata": {"uid": (5, "string"), "created": (8, "Number")},
    "StoredNamespace": {"metadata": (1, "StoredMetadata")},
    "StoredLeaseSpec": {"renewed": (4, "Number")},
    "StoredLease": {"spec": (2, "StoredLeaseSpec")},
}


@cache
def message(name: str) -> Any:
    """The class of a message."""
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(name))


@cache
def _pool() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="manifestctl", syntax="proto3")
    for message_name, fields in MESSAGES.items():
        described = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            item = kind.removesuffix("[]")
            added = described.field.add(name=name, number=number)
            added.label = field.LABEL_OPTIONAL if item == kind else field.LABEL_REPEATED
            if item in MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, f".{item}"
            else:
                added.type = getattr(field, f"TYPE_{item.upper()}")
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
