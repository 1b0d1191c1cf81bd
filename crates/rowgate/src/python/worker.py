"""Runs the function of one Python rule on successive batches of records.

A request is a line with a byte count, followed by that many bytes of JSON Lines or Arrow IPC.
The first request holds the rule's config, the paths of its decimal fields and its batch format.
A response is one line of JSON: a list of failures, or a string if the whole batch failed.
An empty line is a heartbeat.
"""

from __future__ import annotations

import importlib
import inspect
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, BinaryIO

HEARTBEAT_SECONDS = 0.1


def detach_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Returns the request and response pipes, isolated from a rule's print() and input()."""
    requests = os.fdopen(os.dup(0), "rb")
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return requests, responses


def format_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def import_function(name: str) -> Callable[..., object]:
    module, _, attribute = name.rpartition(".")
    if not module:
        raise ValueError(f"expected a name of the form module.function, not `{name}`")
    function: Callable[..., object] = getattr(importlib.import_module(module), attribute)
    return function


def bind_config(function: Callable[..., object], config: object) -> Callable[[Any], object]:
    """Passes `config` as the second positional argument or as `config=`, if `function` has one."""
    parameters = inspect.signature(function).parameters.values()
    if sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) > 1:
        return lambda record: function(record, config)
    if any(p.name == "config" and p.kind == p.KEYWORD_ONLY for p in parameters):
        return lambda record: function(record, config=config)
    return function


def parse_result(result: object) -> tuple[bool, str | None]:
    """Returns whether `result` fails its record, and the reason. Only a boolean true passes."""
    valid = result.get("valid") if isinstance(result, dict) else result
    if type(valid).__name__ not in ("bool", "bool_"):
        return True, f"returned {type(valid).__name__} where a bool or {{'valid': bool}} is needed"
    reason = result.get("error") if isinstance(result, dict) else None
    return not valid, None if reason is None else str(reason)


def restore_decimal(value: Any, exact_value: Any, path: list[str]) -> Any:
    """Replaces the number at `path` in `value` with the Decimal at `path` in `exact_value`."""
    if value is None:
        return None
    if not path:
        return Decimal(exact_value)
    if path[0] == "[]":
        return [
            restore_decimal(item, exact_value[index], path[1:]) for index, item in enumerate(value)
        ]
    if path[0] in value:
        value[path[0]] = restore_decimal(value[path[0]], exact_value[path[0]], path[1:])
    return value


def build_decoder(decimal_paths: list[list[str]]) -> Callable[[str], tuple[Any, int]]:
    """Returns a `raw_decode` function that decodes the numbers at `decimal_paths` as Decimal."""
    decode_with_floats = json.JSONDecoder().raw_decode
    decode_with_decimals = json.JSONDecoder(parse_float=Decimal).raw_decode

    def decode_record(line: str) -> tuple[Any, int]:
        record, end_offset = decode_with_floats(line)
        exact_record, _ = decode_with_decimals(line)
        for path in decimal_paths:
            restore_decimal(record, exact_record, path)
        return record, end_offset

    return decode_record if decimal_paths else decode_with_floats


def replace_surrogates(text: str | None) -> str | None:
    """Replaces unpaired surrogates, which are not valid UTF-8."""
    return text and text.encode(errors="replace").decode()


def read_frame(stream: bytes, batch_format: str) -> Any:
    if batch_format == "polars":
        return importlib.import_module("polars").read_ipc_stream(stream)
    table = importlib.import_module("pyarrow").ipc.open_stream(stream).read_all()
    return table.to_pandas() if batch_format == "pandas" else table


def list_results(results: Any) -> list[object]:
    """Converts a column or an iterable to a list. A null in a column passes, as in SQL."""
    # The frame's index was in record order, and the function may have reordered a pandas Series.
    if hasattr(results, "sort_index"):
        results = results.sort_index()

    for method in ("to_pylist", "tolist", "to_list"):
        if hasattr(results, method):
            values = getattr(results, method)()
            return [type(value).__name__ in ("NoneType", "NAType") or value for value in values]

    if isinstance(results, (str, dict)) or not isinstance(results, Iterable):
        raise TypeError(f"expected one result for each record, not one {type(results).__name__}")
    return list(results)


class Rule:
    """A rule's function, configured by the JSON text of the first request."""

    def __init__(self, function: Callable[..., object], setup: str | bytes) -> None:
        config, decimal_paths, self.batch_format = json.loads(setup)
        self.function = bind_config(function, config)
        self.decode_record = build_decoder(decimal_paths)

    def handle_request(
        self, request: bytes, send_heartbeat: Callable[[], None] = lambda: None
    ) -> str:
        """Returns the response line for one batch."""
        if self.batch_format == "single":
            return json.dumps(self.check_each_record(request, send_heartbeat))
        try:
            return json.dumps(self.check_batch(request))
        except Exception as error:  # noqa: BLE001 - any exception fails the whole batch
            return json.dumps(replace_surrogates(f"raised {format_exception(error)}"))

    def check_each_record(
        self, request: bytes, send_heartbeat: Callable[[], None]
    ) -> list[tuple[int, str | None]]:
        # Local variables avoid attribute lookups in the loop.
        function = self.function
        decode_record = self.decode_record
        get_time = time.monotonic

        failures = []
        next_heartbeat = get_time() + HEARTBEAT_SECONDS
        for index, line in enumerate(request.decode().split("\n")[:-1]):
            try:
                result = function(decode_record(line)[0])
                has_failed, reason = (False, None) if result is True else parse_result(result)
            except (Exception, SystemExit) as error:  # noqa: BLE001 - it fails only this record
                has_failed = True
                reason = format_exception(error)
            if has_failed:
                failures.append((index, replace_surrogates(reason)))

            if get_time() > next_heartbeat:
                send_heartbeat()
                next_heartbeat = get_time() + HEARTBEAT_SECONDS
        return failures

    def check_batch(self, request: bytes) -> list[tuple[int, str | None]]:
        if self.batch_format == "records":
            batch = [self.decode_record(line)[0] for line in request.decode().split("\n")[:-1]]
        else:
            batch = read_frame(request, self.batch_format)

        record_count = len(batch)
        results = list_results(self.function(batch))
        if len(results) != record_count:
            raise ValueError(f"expected {record_count} results, one per record, not {len(results)}")

        failures = []
        for index, result in enumerate(results):
            if result is True:
                continue
            has_failed, reason = parse_result(result)
            if has_failed:
                failures.append((index, replace_surrogates(reason)))
        return failures


def main() -> None:
    function_name, contract_directory = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.path = [os.getcwd(), contract_directory, *sys.path]
    requests, responses = detach_standard_streams()

    def send_line(line: str = "") -> None:
        responses.write(line.encode() + b"\n")
        responses.flush()

    setup = requests.read(int(requests.readline()))
    try:
        rule = Rule(import_function(function_name), setup)
    except BaseException as error:  # noqa: BLE001 - a module may call sys.exit() on import
        send_line(json.dumps([(0, format_exception(error))]))
        return
    send_line("[]")

    while length_line := requests.readline():
        send_line(rule.handle_request(requests.read(int(length_line)), send_line))


if __name__ == "__main__":
    main()
