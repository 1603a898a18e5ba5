"""A small schema registry with the part of Confluent's API that serializers use, and their side."""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_record_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.support.outsider import SCHEMAS


class MockRegistry(ThreadingHTTPServer):
    def __init__(self, login=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.login, self.schemas, self.subjects = login, [], set()
        self.down, self.turned_away = False, 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, body, authorization):
        if self.down:
            self.turned_away += 1
            return 503, {"error_code": 50003, "message": "no leader"}
        if self.login and authorization != f"Basic {base64.b64encode(self.login).decode()}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions", path):
            if (schema := json.loads(json.loads(body)["schema"])) not in self.schemas:
                self.schemas.append(schema)
            self.subjects.add(unquote(found[1]))
            return 200, {"id": self.schemas.index(schema) + 1}
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if 0 < int(found[1]) <= len(self.schemas):
                return 200, {"schema": json.dumps(self.schemas[int(found[1]) - 1])}
            return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, authorization = urlsplit(self.path).path, self.headers["Authorization"]
        status, answer = self.server.answer(path, body, authorization)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Serdes:
    """confluent-kafka's own serializer and deserializer."""

    def __init__(self, url, **config):
        self.client = SchemaRegistryClient({"url": url, **config})
        self._config = {"subject.name.strategy": topic_record_subject_name_strategy}
        self._reader = AvroDeserializer(self.client, conf=self._config)

    def write(self, topic, kind, datum, **extra_field):
        schema = json.loads((SCHEMAS / f"{kind}.avsc").read_text())
        schema["fields"][:0] = [extra_field] if extra_field else []
        writer = AvroSerializer(self.client, json.dumps(schema), conf=self._config)
        return writer(datum, SerializationContext(f"gangline.{topic}", MessageField.VALUE))

    def read(self, record):
        context = SerializationContext(record.topic(), MessageField.VALUE, record.headers())
        return self._reader(record.value(), context)
