"""Stand-ins on loopback for a schema registry and a token endpoint, and Confluent's serializers."""

import base64
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, unquote_plus, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from retainer.local.processes import LOOPBACK, free_port


class _Server:
    def __init__(self, tls=None):
        self._tls, self._port, self._http = tls, free_port(), None
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self._port}"
        self.requests = []  # the path and headers of each
        self.fixed_reply = None  # a status and a body, and perhaps headers, for every request

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                server.requests.append((self.path, self.headers))
                status, reply, *more = server.fixed_reply or server.answer(self, body)
                self.send_response(status)
                for header in {"Content-Type": "application/json", **dict(*more)}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer((LOOPBACK, self._port), Handler)
        if self._tls:
            self._http.socket = self._tls.wrap_socket(self._http.socket, server_side=True)
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        if self._http:
            self._http.shutdown()
            self._http.server_close()
            self._http = None


class Producers:
    """Each method gives a function from a value to its bytes on the wire."""

    def __init__(self, url):
        self.url = url

    def client(self):
        return SchemaRegistryClient({"url": self.url, "max.retries": 0})

    def register(self, text, kind, references=None):
        """Returns a reference's subject and version, and the id."""
        subject, client = secrets.token_hex(4), self.client()
        schema_id = client.register_schema(subject, self._schema(text, kind, references))
        return subject, 1, schema_id

    def avro(self, schema, references=None):
        schema = self._schema(json.dumps(schema), "AVRO", references)
        return _bound(AvroSerializer(self.client(), schema))

    def json_schema(self, schema, references=None):
        schema = self._schema(json.dumps(schema), "JSON", references)
        return _bound(JSONSerializer(schema, self.client()))

    def protobuf(self, message_class):
        return _bound(ProtobufSerializer(message_class, self.client()))

    def _schema(self, text, kind, references):
        known = []
        for name, referred in (references or {}).items():
            its_text = referred if isinstance(referred, str) else json.dumps(referred)
            known.append(SchemaReference(name, *self.register(its_text, kind)[:2]))
        return Schema(text, kind, known)


def _bound(serializer):
    context = SerializationContext(secrets.token_hex(4), MessageField.VALUE)
    return lambda value: serializer(value, context)


class Registry(_Server, Producers):
    """It keeps schemas as they were sent, also while it is stopped, and checks none."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.schemas, self.subjects = [], {}
        self.accepts = lambda authorization: True
        self.refuses_new = None  # a status

    def answer(self, request, body):
        if not self.accepts(request.headers.get("Authorization")):
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match [request.command, *map(unquote, urlsplit(request.path).path.split("/")[1:])]:
            case ["GET", "schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case ["GET", "schemas", "ids", number]:
                if 0 < int(number) <= len(self.schemas):
                    return 200, self.schemas[int(number) - 1]
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["GET", "subjects", subject, "versions", version]:
                return self._version(subject, int(version))
            case ["POST", "subjects", subject]:
                held = [self.schemas[number - 1] for number in self.subjects.get(subject, ())]
                entry = _entry(body)
                return self._version(subject, held.index(entry) + 1 if entry in held else 0)
            case ["POST", "subjects", subject, "versions"]:
                return self._add(subject, _entry(body))
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _add(self, subject, entry):
        if self.refuses_new:
            return self.refuses_new, {"error_code": self.refuses_new, "message": "Refused"}
        if entry not in self.schemas:
            self.schemas.append(entry)
        number, versions = self.schemas.index(entry) + 1, self.subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return 200, {"id": number}

    def _version(self, subject, version):
        if not 0 < version <= len(self.subjects.get(subject, ())):
            return 404, {"error_code": 40401, "message": "Subject not found"}
        number = self.subjects[subject][version - 1]
        return 200, self.schemas[number - 1] | {
            "subject": subject,
            "version": version,
            "id": number,
        }


def _entry(body):
    """As Confluent's registry answers: without the type if it is Avro, or an empty list."""
    sent = json.loads(body)
    names = ("schema", "schemaType", "references")
    return {name: sent[name] for name in names if sent.get(name) and sent[name] != "AVRO"}


class TokenEndpoint(_Server):
    """It gives unsigned JSON Web Tokens, which is what a broker takes by default."""

    def __init__(self, secret, lifetime_s=300, tls=None):
        super().__init__(tls)
        self.secret, self.lifetime_s = secret, lifetime_s
        self.tokens, self.forms = [], []

    def settings(self, **others):
        client = {"client_id": "retainer", "client_secret": self.secret}
        return {"token_url": f"{self.url}/token", "without_tls": True} | client | others

    def answer(self, request, body):
        form = dict(parse_qsl(body.decode()))
        self.forms.append(form)
        basic = base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, basic.split(":"))
        if secret != self.secret or form["grant_type"] != "client_credentials":
            return 401, {"error": "invalid_client", "error_description": f"{secret} is wrong"}
        now = time.time()
        claims = {"sub": client, "iat": now - 1, "exp": now + self.lifetime_s}
        claims |= {"scope": form.get("scope", ""), "jti": secrets.token_hex(4)}
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        self.tokens.append(
            "".join(base64.urlsafe_b64encode(p).decode().rstrip("=") + "." for p in parts)
        )
        return 200, {"access_token": self.tokens[-1], "expires_in": self.lifetime_s}
