"""Runs one Python code block for Rowgate.

The arguments are the stage's id, the name of the entry point, and the pipeline's directory.
Standard input has the source code as one line of JSON, followed by the JSON input value.
Standard output gets one JSON object: the `value` that the entry point returned, or a `summary`
and an `error` that describe its exception.
"""

from __future__ import annotations

import json
import linecache
import os
import sys
import types

# The code flag of a function with *args. Importing `inspect` for it would slow every block.
CO_VARARGS = 4


def encode_value(value: object) -> object:
    """Convert a date, decimal, UUID or NumPy array to a type that JSON supports."""
    for method_name in ("isoformat", "tolist"):
        if hasattr(value, method_name):
            return getattr(value, method_name)()
    if type(value).__name__ in ("Decimal", "UUID"):
        return str(value)
    raise TypeError(f"a return value of type {type(value).__name__} cannot be encoded as JSON")


def takes_no_arguments(function: object) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and code.co_argcount == 0 and not code.co_flags & CO_VARARGS


def run_block(source: str, filename: str, entry_point: str, input_value: object) -> object:
    """Execute `source` as a module, and call its function `entry_point`."""
    # Register the source, so that tracebacks and `inspect` can show its lines.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = types.ModuleType("code_block")
    sys.modules["code_block"] = module
    exec(compile(source, filename, "exec"), module.__dict__)  # noqa: S102 - the user's own code

    function = getattr(module, entry_point)
    return function() if takes_no_arguments(function) else function(input_value)


def describe_exception(error: BaseException, filename: str) -> dict[str, str]:
    """Describe `error`. The summary omits its message, which may contain data."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    line_numbers = [frame.lineno for frame in frames if frame.filename == filename]
    type_name = type(error).__name__
    summary = f"the code block raised {type_name}"
    if line_numbers:
        summary += f" on line {line_numbers[-1]}"
    return {"summary": summary, "error": f"{type_name}: {error}"}


def main() -> None:
    stage_id, entry_point, pipeline_directory = sys.argv[1:]
    filename = f"<{stage_id}>"
    sys.path = [os.getcwd(), pipeline_directory, *sys.path]
    source = json.loads(sys.stdin.buffer.readline())
    input_value = json.loads(sys.stdin.buffer.read())

    with os.fdopen(os.dup(1), "w", encoding="utf-8") as response_stream:
        # Redirect the block's own output, so that it cannot corrupt the response.
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        try:
            value = run_block(source, filename, entry_point, input_value)
            response = json.dumps({"value": value}, default=encode_value, allow_nan=False)
        except BaseException as error:  # noqa: BLE001 - also catches sys.exit()
            response = json.dumps(describe_exception(error, filename))
        response_stream.write(response)


main()
