"""`check` and `diff` on Spark DataFrames. The executors need the `rowgate` package too."""

from ._check import SparkCheckResult, check
from ._diff import SparkDiffResult, diff

__all__ = ["SparkCheckResult", "SparkDiffResult", "check", "diff"]
