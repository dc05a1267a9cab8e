"""Serves a mock's answers over CRI. The program's arguments are a socket and a JSON file of facts."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

from manifestctl.node.messages import message


class NotFound(Exception):
    """Reaches the client as NOT_FOUND. A LookupError stands for a plain Go error."""


class Handler(grpc.GenericRpcHandler):
    def __init__(self, answers):
        self.answers = answers

    def service(self, details):
        def call(request, context):
            with open(sys.argv[2]) as file:
                answer = self.answers(json.load(file))[details.method.removeprefix("/runtime.v1.")]
            is_lookup = details.method.endswith(("ContainerStatus", "SandboxStatus", "RemovePodSandbox"))
            try:
                return answer(message("Lookup").FromString(request) if is_lookup else None).SerializeToString()
            except NotFound as error:
                context.abort(grpc.StatusCode.NOT_FOUND, str(error))
            except LookupError as error:
                # A plain Go error reaches the client with this code.
                context.abort(grpc.StatusCode.UNKNOWN, str(error))

        return grpc.unary_unary_rpc_method_handler(call)


def serve(answers):
    """`answers` takes the facts, and returns a function for each method."""
    server = grpc.server(ThreadPoolExecutor(2), [Handler(answers)])
    server.add_insecure_port(f"unix:{sys.argv[1]}")
    server.start()
    print("ready", flush=True)
    server.wait_for_termination(600)
