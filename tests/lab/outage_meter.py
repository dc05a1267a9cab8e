"""Measures an outage on one lab node, as the API's user: polls /readyz and creates ConfigMaps without a pause.

    python outage_meter.py FOLDER NAME

FOLDER/polls gets the time and the verdict of each poll, and FOLDER/writes the name of each acknowledged ConfigMap.
It ends when FOLDER/stop appears.
"""

import http.client
import itertools
import json
import ssl
import sys
import time
from pathlib import Path
from threading import Thread

PKI = "/etc/kubernetes/pki"
PAUSE = 0.1


def connect(seconds):
    context = ssl.create_default_context(cafile=f"{PKI}/ca.crt")
    # Python's strict mode is not Go's, and kubeadm's certificates are made for Go.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain(f"{PKI}/apiserver-kubelet-client.crt", f"{PKI}/apiserver-kubelet-client.key")
    return http.client.HTTPSConnection("192.0.2.10", 6443, timeout=seconds, context=context)


def status(connection, method, path, body=None):
    """The HTTP status, or 0. A connection is kept for as long as the server keeps it, as real clients do."""
    try:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        response.read()
    except (OSError, http.client.HTTPException):
        connection.close()
        return 0
    return response.status


def poll(folder):
    connection = connect(2)
    with open(folder / "polls", "w", buffering=1) as polls:
        while not (folder / "stop").exists():
            is_ready = status(connection, "GET", "/readyz") == 200
            print(time.time(), int(is_ready), file=polls)
            time.sleep(PAUSE)


def write(folder, prefix):
    connection = connect(10)
    with open(folder / "writes", "w", buffering=1) as writes:
        for number in itertools.count():
            if (folder / "stop").exists():
                return
            body = json.dumps({"metadata": {"name": f"{prefix}-{number}"}})
            if status(connection, "POST", "/api/v1/namespaces/default/configmaps", body) == 201:
                print(f"{prefix}-{number}", file=writes)
            time.sleep(PAUSE)


if __name__ == "__main__":
    Thread(target=poll, args=[Path(sys.argv[1])]).start()
    write(Path(sys.argv[1]), sys.argv[2])
