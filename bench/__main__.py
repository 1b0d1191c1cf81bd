"""Benchmarks Rowgate against its peers. Without job names, it also updates docs/performance.md."""

import argparse
import os
import re
from importlib.metadata import version
from pathlib import Path

from . import commands, library, scale, services
from .timing import ROWGATE, BenchConfig, Job

PERFORMANCE_PAGE = Path(__file__).parents[1] / "docs/performance.md"
GROUPS = {
    "main": commands.MAIN,
    "shapes": commands.SHAPES,
    "formats": commands.FORMATS,
    "python": library.JOBS,
    "services": services.JOBS,
    "scale": scale.JOBS,
}
HEADER = "| Job | Work | Rowgate | Fastest peer | Ratio |\n|---|---|---|---|---|"
PEERS = [
    "duckdb",
    "polars",
    "msgspec",
    "jsonschema-rs",
    "dataframely",
    "pydantic",
    "fastapi",
    "confluent-kafka",
]


def run_job(job: Job, config: BenchConfig) -> str:
    samples = job.run(config)
    rowgate_sample = samples.pop(ROWGATE)
    name, fastest = min(samples.items(), key=lambda pair: pair[1].seconds)
    line = f"| `{job.name}` | {job.description} | {rowgate_sample} | {f'{name} {fastest}'.strip()} | {fastest.seconds / rowgate_sample.seconds:.2f} |"
    print(line, flush=True)
    return line


def describe_method(config: BenchConfig) -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [
        "an unknown processor"
    ]
    peers = ", ".join(f"{name} {version(name)}" for name in PEERS)
    size = f"{config.rows:,} records, as medians of {config.repeats} runs"
    return f"These figures are for {size}, on {os.cpu_count()} cores of {processor[0]}. The peers are {peers}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"job names, or the groups {', '.join(GROUPS)}")
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("target/bench/data"),
        help="the directory that caches the generated inputs",
    )
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.jobs) - {
        *GROUPS,
        *(job.name for jobs in GROUPS.values() for job in jobs),
    }:
        parser.error(f"unknown job: {', '.join(unknown)}")
    arguments.data.mkdir(parents=True, exist_ok=True)
    config = BenchConfig(
        arguments.binary.resolve(), arguments.data.resolve(), arguments.rows, arguments.repeats
    )
    sections = {"method": describe_method(config)}
    for group, jobs in GROUPS.items():
        selected_jobs = [
            job for job in jobs if not arguments.jobs or {group, job.name} & set(arguments.jobs)
        ]
        header = (
            HEADER.replace("Fastest peer", "At ten times the size") if group == "scale" else HEADER
        )
        sections[group] = "\n".join([header, *(run_job(job, config) for job in selected_jobs)])
    if not arguments.jobs:
        section_pattern = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)
        PERFORMANCE_PAGE.write_text(
            section_pattern.sub(
                lambda match: f"<!-- {match[1]} -->\n{sections[match[1]]}\n<!-- end -->",
                PERFORMANCE_PAGE.read_text(),
            )
        )


main()
