"""INPUT SCHEMA: counts the records that violate a JSON Schema, or an XSD through xmllint."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import orjson


def main(source: str, schema: str) -> dict[str, int]:
    if schema.endswith(".xsd"):
        command = ["xmllint", "--nonet", "--stream", "--noout", "--schema", schema, source]
        errors = subprocess.run(command, capture_output=True, check=False).stderr.splitlines()
        # Each record is on a separate line, so a line number identifies it.
        return {
            "invalid": len({line.split(b": ")[0] for line in errors if b"validity error" in line})
        }
    is_valid = jsonschema_rs.validator_for(json.loads(Path(schema).read_text())).is_valid
    with open(source, "rb", 1 << 20) as lines:
        return {"invalid": sum(not is_valid(orjson.loads(line)) for line in lines)}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
