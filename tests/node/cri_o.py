"""A CRI server that answers as CRI-O does during a removal. Run it with a socket and a JSON file of facts."""

import json

from cri_server import NotFound, serve

from manifestctl.node.messages import message

NO_STORAGE = "creating container info: getting container metadata: identifier is not a layer, image, or container"
removed = set()


def answers(facts):
    def container_status(asked):
        if "error" in facts:
            raise LookupError(facts["error"])
        if asked.id in removed:
            raise NotFound(f'could not find container "{asked.id}"')
        # A container loses its storage first, which only a verbose answer needs.
        if asked.verbose and asked.id != "running":
            removed.update({asked.id} & {"going"})
            raise LookupError(NO_STORAGE)
        status = {"id": asked.id, "metadata": {"name": "main"}, "state": 1 if asked.id == "running" else 2}
        info = [{"key": "info", "value": json.dumps({"pid": 7})}] if asked.verbose else []
        return message("ContainerAnswer")(status=status, info=info)

    def remove_sandbox(asked):
        if asked.id in removed:
            return message("Empty")()
        # The kubelet's own call was a step ahead.
        removed.add(asked.id)
        raise LookupError(f"failed to delete pod sandbox {asked.id} from index: no such id: '{asked.id}'")

    containers = [{"id": name} for name in ("going", "ended", "running")]
    sandbox = {
        "id": "sandbox",
        "metadata": {"name": "web-node1", "namespace": "default", "uid": "1"},
        "annotations": [{"key": "kubernetes.io/config.source", "value": "file"}],
    }
    return {
        "RuntimeService/ListPodSandbox": lambda _: message("Sandboxes")(items=[sandbox]),
        "RuntimeService/PodSandboxStatus": lambda _: message("SandboxAnswer")(),
        "ImageService/ImageStatus": lambda _: message("ImageAnswer")(),
        "RuntimeService/ListContainers": lambda _: message("Containers")(items=containers),
        "RuntimeService/ContainerStatus": container_status,
        "RuntimeService/RemovePodSandbox": remove_sandbox,
    }


if __name__ == "__main__":
    serve(answers)
