"""Serves an image archive under every name with the tag 1, on a lab node's own loopback: registry.py ARCHIVE PORT"""

import hashlib
import json
import sys
import tarfile
from http.server import BaseHTTPRequestHandler, HTTPServer

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONTENT = {}


def stored(content, media_type):
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    CONTENT[digest] = content, media_type, digest
    return {"mediaType": media_type, "digest": digest, "size": len(content)}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        if not (found := CONTENT.get(self.path.rpartition("/")[2])):
            return self.send_error(404)
        content, media_type, digest = found
        self.send_response(200)
        for header in {
            "Content-Type": media_type,
            "Content-Length": len(content),
            "Docker-Content-Digest": digest,
        }.items():
            self.send_header(*header)
        self.end_headers()
        return self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET


if __name__ == "__main__":
    with tarfile.open(sys.argv[1]) as archive:
        config = stored(archive.extractfile("config.json").read(), "application/vnd.oci.image.config.v1+json")
        layer = stored(archive.extractfile("layer.tar").read(), "application/vnd.oci.image.layer.v1.tar")
    manifest = {"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}
    CONTENT["1"] = CONTENT[stored(json.dumps(manifest).encode(), MANIFEST)["digest"]]
    with HTTPServer(("127.0.0.1", int(sys.argv[2])), Registry) as server:
        print("ready", flush=True)
        server.serve_forever()
