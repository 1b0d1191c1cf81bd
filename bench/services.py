"""Jobs through HTTP and Kafka, with client and server on the same cores."""

import ctypes
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import confluent_kafka

from . import inputs, shapes
from .commands import BENCH_DIRECTORY, build_peer_command
from .timing import ROWGATE, BenchConfig, Job, Sample, assert_counts, run_alternately, time_command

TOKEN = "only-for-this-benchmark"


@contextmanager
def start_server(command: Sequence[str | Path]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
    environment = os.environ | {"ROWGATE_TOKEN": TOKEN}
    with subprocess.Popen(
        [*command, f"--port={address[1]}"],
        cwd=BENCH_DIRECTORY.parent,
        env=environment,
        stdout=subprocess.DEVNULL,
    ) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(address) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{address[1]}/api/gate/events"
        finally:
            server.terminate()


def measure_under_load(url: str, script: Path) -> Sample:
    command: list[str | Path] = [
        "wrk",
        "-t1",
        "-c32",
        "-d4s",
        "-s",
        script,
        "-H",
        f"Authorization: Bearer {TOKEN}",
        url,
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "errors" in report:
        raise SystemExit(report)
    return Sample(1 / float(re.findall(r"Requests/sec:\s*(\S+)", report)[0]))


def run_gate(count: int, config: BenchConfig) -> dict[str, Sample]:
    dataset = inputs.generate_file(config.data, shapes.EVENTS, count, "jsonl")
    uvicorn = [
        sys.executable,
        "-m",
        "uvicorn",
        "bench.peers.with_pydantic:app",
        "--log-level=error",
        f"--workers={os.cpu_count()}",
    ]
    with tempfile.TemporaryDirectory() as directory:
        contract = Path(directory, "events.json")
        script = Path(directory, "post.lua")
        store = f"--store={directory}/store.db"
        contract.write_bytes(dataset.contract.read_bytes())
        script.write_text(f'wrk.method = "POST"\nwrk.body = io.open("{dataset.path}"):read("*a")')
        subprocess.run([config.binary, "apply", contract, store], check=True, capture_output=True)
        with (
            start_server([config.binary, "serve", store]) as rowgate,
            start_server(uvicorn) as peer,
        ):
            for url in (rowgate, peer):
                request = urllib.request.Request(
                    url, dataset.path.read_bytes(), {"Authorization": f"Bearer {TOKEN}"}
                )
                response = json.load(
                    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
                )
                assert_counts(
                    url,
                    {"valid": len(response["clean"]), "invalid": len(response["rejects"])},
                    dataset.expected,
                )
            urls = {ROWGATE: rowgate, "FastAPI": peer}
            return run_alternately(
                {name: partial(measure_under_load, url, script) for name, url in urls.items()},
                config.repeats,
            )


@contextmanager
def start_mock_broker(partitions: int) -> Iterator[str]:
    """Starts librdkafka's mock cluster, from the shared library that confluent-kafka bundles."""
    librdkafka = ctypes.CDLL(
        str(
            next(Path(confluent_kafka.__file__).parents[1].glob("confluent_kafka.libs/librdkafka*"))
        )
    )
    for name in ("conf_new", "new", "mock_cluster_new"):
        getattr(librdkafka, f"rd_kafka_{name}").restype = ctypes.c_void_p
    librdkafka.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    config = ctypes.c_void_p(librdkafka.rd_kafka_conf_new())
    error = ctypes.create_string_buffer(99)
    librdkafka.rd_kafka_conf_set(config, b"log_level", b"0", error, len(error))
    client = ctypes.c_void_p(librdkafka.rd_kafka_new(0, config, error, len(error)))
    cluster = ctypes.c_void_p(librdkafka.rd_kafka_mock_cluster_new(client, 1))
    for topic in (b"raw", b"clean", b"dead"):
        librdkafka.rd_kafka_mock_topic_create(cluster, topic, partitions, 1)
    yield librdkafka.rd_kafka_mock_cluster_bootstraps(cluster).decode()
    librdkafka.rd_kafka_mock_cluster_destroy(cluster)


def run_kafka(has_metadata: bool, config: BenchConfig) -> dict[str, Sample]:
    dataset = inputs.generate_file(config.data, shapes.EVENTS, config.rows, "jsonl")
    # The mock broker retains only 5 MiB per partition.
    partitions = max(4, config.rows // (30_000 if has_metadata else 47_000))
    with start_mock_broker(partitions) as broker:
        producer = confluent_kafka.Producer(
            {
                "bootstrap.servers": broker,
                "compression.type": "lz4",
                "linger.ms": 50,
                "enable.idempotence": True,
            }
        )
        for index, line in enumerate(dataset.path.read_bytes().splitlines()):
            key = b"user-%d" % (index % 9_973) if has_metadata else None
            headers = [("trace", b"%016x" % index)] if has_metadata else None
            producer.produce("raw", line, key, index % partitions, headers=headers)
            if index % 50_000 == 0:
                producer.flush()
        producer.close()
        raw, clean, dead = (f"kafka://{broker}/{name}" for name in ("raw", "clean", "dead"))
        options = ["--until-end", "--commit-every=1s", "--out", clean, "--rejects", dead, "--json"]
        rowgate = time_command(
            [config.binary, "check", raw, "-c", dataset.contract, *options], dataset.expected
        )
        peer = time_command(
            build_peer_command("msgspec", "split_topic", broker, str(partitions), str(config.rows)),
            {"invalid": dataset.expected["invalid"]},
        )
        return run_alternately(
            {ROWGATE: rowgate, "confluent-kafka and msgspec": peer}, config.repeats
        )


JOBS = [
    Job("gate", "One event in a request, under wrk with 32 connections", partial(run_gate, 1)),
    Job("gate-100", "100 `events` in a request", partial(run_gate, 100)),
    Job(
        "kafka",
        "`events` from a topic to two others, on librdkafka's mock broker",
        partial(run_kafka, False),
    ),
    Job("kafka-headers", "The same, with a key and a header on each", partial(run_kafka, True)),
]
