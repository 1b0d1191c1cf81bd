"""Times Rowgate and its peers in alternating runs, and verifies the counts of every run."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Counts = Mapping[str, int]
ROWGATE = "Rowgate"


@dataclass(frozen=True)
class BenchConfig:
    binary: Path
    data: Path
    rows: int
    repeats: int


@dataclass(frozen=True)
class Sample:
    seconds: float
    megabytes: int | None = None

    def __str__(self) -> str:
        units = [(0.1, 1, "s"), (1e-3, 1e3, "ms"), (0, 1e6, "µs")]
        scale, unit = next(
            (scale, unit) for minimum, scale, unit in units if self.seconds >= minimum
        )
        return f"{self.seconds * scale:.3g} {unit}" + (
            f", {self.megabytes} MB" if self.megabytes else ""
        )


Contenders = Mapping[str, Callable[[], Sample]]


@dataclass(frozen=True)
class Job:
    name: str
    description: str
    run: Callable[[BenchConfig], dict[str, Sample]]


def run_alternately(contenders: Contenders, repeats: int) -> dict[str, Sample]:
    """Returns the median time and the maximum peak memory of each contender."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(repeats)]
    return {
        name: Sample(
            statistics.median(samples[name].seconds for samples in rounds),
            max(samples[name].megabytes or 0 for samples in rounds),
        )
        for name in contenders
    }


def assert_counts(label: object, actual: Counts, expected: Counts) -> None:
    if any(actual[key] != count for key, count in expected.items()):
        raise SystemExit(f"{label} counted {actual}, expected {expected}")


def time_command(
    command: Sequence[str | Path],
    expected: Counts,
    verify_outputs: Callable[[Path], None] = lambda _: None,
) -> Callable[[], Sample]:
    """Returns a function that times `command`, which must print its counts as JSON.

    The command runs in an empty directory, which is then passed to `verify_outputs`.
    """

    def run() -> Sample:
        with tempfile.TemporaryDirectory() as directory:
            timed_command = ["/usr/bin/time", "-q", "-f", "%M", "-o", "peak", *command]
            start = time.perf_counter()
            process = subprocess.run(
                timed_command, cwd=directory, capture_output=True, text=True, check=False
            )
            seconds = time.perf_counter() - start
            if not process.stdout.strip():
                raise SystemExit(f"{command} failed: {process.stderr[-2000:]}")
            result = json.loads(process.stdout)
            candidates = [result.get("records"), result.get("rows"), result]
            assert_counts(
                command, next(counts for counts in candidates if isinstance(counts, dict)), expected
            )
            verify_outputs(Path(directory))
            return Sample(seconds, int(Path(directory, "peak").read_text()) // 1024)

    return run


def time_call(
    function: Callable[[], int], expected: int, call_count: int = 1
) -> Callable[[], Sample]:
    """Returns a function that times `function`, and divides the time by `call_count`."""

    def run() -> Sample:
        start = time.perf_counter()
        count = function()
        seconds = time.perf_counter() - start
        assert_counts(function, {"count": count}, {"count": expected})
        return Sample(seconds / call_count)

    return run
