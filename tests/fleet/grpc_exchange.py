"""Pushes to the official gRPC service, which first fails with each code that is given.

A process of its own, since gRPC's threads and fork handlers would disturb other tests.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import json_format
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2_grpc as stubs

from tests.support.metrics import every_metric
from tests.support.receivers import deliver, window_of
from truestack.errors import TruestackError
from truestack.fleet.push import open_receiver


class Collector(stubs.ProfilesServiceServicer):
    def __init__(self, codes):
        self.codes, self.calls = list(codes), []

    def Export(self, request, context):
        key = dict(context.invocation_metadata())["key"]
        if self.codes:
            context.abort(grpc.StatusCode[self.codes.pop(0)], f"no, {key}")
        self.calls.append({"key": key, "request": json_format.MessageToDict(request)})
        return service.ExportProfilesServiceResponse()


def main(codes):
    collector, server = Collector(codes), grpc.server(ThreadPoolExecutor(1))
    stubs.add_ProfilesServiceServicer_to_server(collector, server)
    options = {
        "ENDPOINT": f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
        "INSECURE": "true",
        "PROTOCOL": "grpc",
        "COMPRESSION": "gzip",
        "HEADERS": "Key=s3cr3t",
        "TIMEOUT": "120000",
    }
    variables = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in options.items()}
    destination, failures = open_receiver("otlp", variables), []
    server.start()
    for _ in range(len(codes) + 1):
        try:
            deliver(destination, window_of(every_metric().build()))
        except TruestackError as error:
            failures.append([type(error).__name__, str(error)])
    server.stop(None).wait()
    json.dump({"failures": failures, "calls": collector.calls}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1:])
