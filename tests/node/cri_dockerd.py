"""A CRI server that answers as cri-dockerd does. Run it with a socket and a JSON file of the one container's facts."""

import json

from manifestctl.node.messages import message

DIGEST = "lab.local/busybox@sha256:" + "1" * 64
# Docker gives the time 0001-01-01 for what has not happened, which overflows to this.
NEVER = -6795364578871345152


def answers(facts):
    def container_status(asked):
        if asked.id != "main":
            raise LookupError(f"Error response from daemon: No such container: {asked.id}")
        status = {"id": "main", "metadata": {"name": "main"}, "state": 1, "started_at": 10**18, "finished_at": NEVER}
        status |= {"image": {"image": "busybox:first-tag"}, "image_ref": f"docker-pullable://{DIGEST}"}
        info = json.dumps({"sandboxID": "sandbox", "pid": facts["pid"]})
        return message("ContainerAnswer")(status=status, info=[{"key": "info", "value": info}])

    def sandbox_status(asked):
        raise LookupError(facts.get("error", f"Error: No such container: {asked.id}"))

    sandbox = {
        "id": "sandbox",
        "metadata": {"name": f"web-{facts.get('node')}", "namespace": "default", "uid": "1"},
        "created_at": facts.get("created", 0),
        "annotations": [{"key": "kubernetes.io/config.source", "value": "file"}],
    }
    image = {"id": "sha256:" + "2" * 64, "tags": ["lab.local/busybox:1"], "digests": [DIGEST]}
    return {
        "RuntimeService/ListPodSandbox": lambda _: message("Sandboxes")(items=[sandbox]),
        "RuntimeService/PodSandboxStatus": sandbox_status,
        "RuntimeService/ListContainers": lambda _: message("Containers")(items=[{"id": "removed"}, {"id": "main"}]),
        "RuntimeService/ContainerStatus": container_status,
        "ImageService/ImageStatus": lambda _: message("ImageAnswer")(image=image),
    }


if __name__ == "__main__":
    from cri_server import serve

    serve(answers)
