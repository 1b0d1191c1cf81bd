"""split_file INPUT, or split_topic BROKER PARTITIONS COUNT: splits events, with one reason for each reject."""

import json
import sys
from datetime import datetime
from typing import Any

import msgspec


class Event(msgspec.Struct, gc=False):
    user_id: int
    event_type: str
    timestamp: datetime
    amount: float = 0.0
    device: str | msgspec.UnsetType = msgspec.UNSET


KINDS = {"view", "click", "checkout"}
decode = msgspec.json.Decoder(Event, strict=False).decode
encode = msgspec.json.Encoder().encode


def normalize_event(text: bytes) -> bytes:
    event = decode(text)
    event.event_type = event.event_type.lower()
    if event.event_type not in KINDS:
        raise ValueError("unknown event_type")
    return encode(event)


def split_file(source: str) -> dict[str, int]:
    invalid = 0
    with (
        open(source, "rb", 1 << 20) as lines,
        open("clean.jsonl", "wb", 1 << 20) as clean,
        open("rejects.jsonl", "wb", 1 << 20) as rejects,
    ):
        for line in lines:
            try:
                clean.write(normalize_event(line) + b"\n")
            except ValueError as error:
                invalid += 1
                rejects.write(encode({"text": line.decode(), "reason": str(error)}) + b"\n")
    return {"invalid": invalid}


def split_topic(broker: str, partitions: str, count: str) -> dict[str, int]:
    """Preserves keys, headers and partitions, and adds origin headers to each reject."""
    from confluent_kafka import Consumer, Producer, TopicPartition

    consumer_config = {
        "enable.auto.commit": False,
        "fetch.queue.backoff.ms": 2,
        "fetch.wait.max.ms": 40,
    }
    producer_config = {"enable.idempotence": True, "compression.type": "lz4", "linger.ms": 5}
    queue_config = {"delivery.report.only.error": True, "queue.buffering.max.messages": 2_000_000}
    consumer: Any = Consumer({"bootstrap.servers": broker, "group.id": "peer", **consumer_config})
    producer: Any = Producer({"bootstrap.servers": broker, **producer_config, **queue_config})
    consumer.assign([TopicPartition("raw", partition, 0) for partition in range(int(partitions))])
    remaining = int(count)
    invalid = 0
    send = producer.produce
    while remaining:
        messages = consumer.consume(min(10_000, remaining), 0.05)
        remaining -= len(messages)
        for message in messages:
            try:
                send(
                    "clean",
                    normalize_event(message.value()),
                    message.key(),
                    message.partition(),
                    headers=message.headers(),
                )
            except ValueError as error:
                invalid += 1
                origin_headers = [
                    ("topic", "raw"),
                    ("partition", str(message.partition())),
                    ("offset", str(message.offset())),
                ]
                reject = encode({"text": message.value().decode(), "reason": str(error)})
                send(
                    "dead",
                    reject,
                    message.key(),
                    message.partition(),
                    headers=(message.headers() or []) + origin_headers,
                )
        producer.poll(0)
    producer.flush()
    return {"invalid": invalid}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
