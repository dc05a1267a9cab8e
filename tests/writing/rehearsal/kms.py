"""Runs on a lab node: a KMS v2 plugin that works, though it keeps nothing secret. Its argument is its socket."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc


def field(number, value):
    return bytes([number << 3 | 2, len(value)]) + value


def first_field(message):
    return message[2 : 2 + message[1]]


CALLS = {
    "Status": lambda _request, _: field(1, b"v2") + field(2, b"ok") + field(3, b"key"),
    "Encrypt": lambda request, _: field(1, first_field(request)[::-1]) + field(2, b"key"),
    "Decrypt": lambda request, _: field(1, first_field(request)[::-1]),
}

if __name__ == "__main__":
    handlers = {name: grpc.unary_unary_rpc_method_handler(call) for name, call in CALLS.items()}
    server = grpc.server(ThreadPoolExecutor(2))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("v2.KeyManagementService", handlers)])
    server.add_insecure_port(f"unix:{sys.argv[1]}")
    server.start()
    server.wait_for_termination()
