"""One Apache Kafka node, in KRaft mode, on loopback."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from retainer.local import downloads
from retainer.local.processes import LOOPBACK, Child, free_port
from retainer.schemas.errors import RetainerError

_CLUSTER_ID = "UmV0YWluZXJMb2NhbE5vZA"  # any 16 bytes in base64
_STARTED = "Kafka Server started"


class LocalKafka(Child):
    def __init__(
        self,
        folder: Path,
        port: int,
        overrides: Mapping[str, str] | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        folder = folder.absolute()
        folder.mkdir(parents=True, exist_ok=True)
        config = folder / "server.properties"
        properties = _properties(folder / "data", port, free_port())
        for name, value in (overrides or {}).items():
            properties[name] = value.replace("{default}", properties.get(name, ""))
        config.write_text("".join(f"{k}={_escaped(v)}\n" for k, v in properties.items()))

        java = [downloads.java(), "-cp", downloads.kafka_classpath(), "-XX:+UseSerialGC"]
        if not (folder / "data" / "meta.properties").exists():
            tool = ["-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format"]
            command = [*java, *tool, "-t", _CLUSTER_ID, "-c", config, *format_options]
            done = subprocess.run([str(part) for part in command], capture_output=True, check=False)
            if done.returncode:
                output = (done.stdout + done.stderr).decode(errors="replace")[-1000:]
                raise RetainerError(f"Kafka could not prepare {folder}:\n{output}")

        self.address = f"{LOOPBACK}:{port}"
        logging = [
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # says _STARTED
        ]
        command = [*java, "-Xms256m", "-Xmx1g", *logging, "kafka.Kafka", config]
        super().__init__("Kafka", command, folder / "kafka.log")

    def wait(self) -> None:
        self.wait_for_line(_STARTED)


def _properties(data: Path, port: int, controller_port: int) -> dict[str, str]:
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        "log.dirs": str(data),
        "listeners": f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{controller_port}",
        "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{LOOPBACK}:{controller_port}",
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": "1",
        "offsets.topic.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "transaction.state.log.num.partitions": "1",
        "log.retention.hours": str(90 * 24),  # a laptop may be off for weeks
        "log.cleaner.dedupe.buffer.size": str(32 * 2**20),
        # One node has nobody to wait for.
        "group.initial.rebalance.delay.ms": "0",
        "group.min.session.timeout.ms": "1000",
        "broker.heartbeat.interval.ms": "250",
        "broker.session.timeout.ms": "5000",
    }


def _escaped(value: str) -> str:
    """Java reads a properties file as Latin-1, with backslash escapes in UTF-16."""
    units = memoryview(value.encode("utf-16")[2:]).cast("H")
    return "".join(chr(u) if 32 <= u < 127 and u != ord("\\") else f"\\u{u:04x}" for u in units)
