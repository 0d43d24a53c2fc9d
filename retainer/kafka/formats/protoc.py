"""Compiles a registered Protobuf schema, with what it imports, into descriptors."""

import base64
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError
from google.type import date_pb2

from retainer.kafka.formats.base import BadSchemaError
from retainer.kafka.registry import Schema
from retainer.schemas.errors import UnavailableError

_ROOT = "registered-schema.proto"
_META = "confluent/meta.proto"
_TIMEOUT_S = 60
# Registries take these as given, like Google's own files, and list no reference to them.
_CONFLUENT = {
    _META: """syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
}


def compile_schema(schema: Schema) -> list[Any]:
    """Each file comes after those that it imports, so the schema's own is last. It blocks."""
    try:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            _write_sources(folder, _CONFLUENT | schema.references | {_ROOT: schema.text})
            _run_protoc(folder)
            return list(FileDescriptorSet.FromString((folder / "out").read_bytes()).file)
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise BadSchemaError("the names of its imports clash") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"Cannot compile a Protobuf schema: {error}") from None


def _write_sources(folder: Path, texts: dict[str, str]) -> None:
    serialized = FileDescriptorSet()
    (folder / "sources").mkdir()
    for name, text in texts.items():
        if len(name) > 200 or not re.fullmatch(r"(\w[\w.-]*/)*\w[\w.-]*", name, re.ASCII):
            raise BadSchemaError(f"it imports {name!r}, which is no relative path")
        if name.startswith(("google/protobuf/", "google/type/")):  # some producers register them
            continue
        if descriptor := _as_descriptor(text):
            descriptor.name = name
            serialized.file.append(descriptor)
            continue
        if re.search(r"\(\.?confluent\.\w+_meta\)", text) and _META not in text:
            text += f'\nimport "{_META}";'  # Kafka Connect's converter leaves it out
        path = folder / "sources" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", "replace")
    (folder / "in").write_bytes(serialized.SerializeToString())


def _as_descriptor(text: str) -> Any:
    """None for .proto text."""
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError):
        return None


def _run_protoc(folder: Path) -> None:
    """In a process of its own, as it writes its errors to the standard error stream."""
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Isources", "--descriptor_set_in=in"]
    command += [f"-Igoogle/type={Path(date_pb2.__file__).parent}", "--include_imports", "-oout"]
    done = subprocess.run(
        [*command, _ROOT], cwd=folder, capture_output=True, timeout=_TIMEOUT_S, check=False
    )
    problems = done.stderr.decode(errors="replace").splitlines()
    if done.returncode < 0 or (done.returncode and not any(".proto" in p for p in problems)):
        raise OSError(problems[-1] if problems else "protoc was killed")
    if done.returncode:
        raise BadSchemaError(next((p for p in problems if "warning" not in p), problems[0]))
