"""The client, and the jobs on the store."""

import json

import polars as pl
import pytest
import rowgate

HAS_MAIL = {
    "name": "Has mail",
    "slug": "has-mail",
    "rule_type": "not_null",
    "field": "mail",
    "validator_ref": "app.unused",
}


def build_code_block(slug, body):
    return {"slug": slug, "language": "python", "code": f"def main(value):\n    return {body}"}


def test_validation_create_get_update_delete(run_command, work_directory):
    client = rowgate.Client()
    assert client.validations.list() == [] and not (work_directory / ".rowgate").exists()
    created = client.validations.create(HAS_MAIL)
    assert (
        client.validations.get(created.id)
        == client.validations.get("has-mail")
        == {**HAS_MAIL, "id": created.id}
    )
    assert client.validations.run(created, [{"mail": "a"}, {"mail": ""}]).records.invalid == 1
    (work_directory / "in.csv").write_text("mail,n\na,1\n,2\n")
    assert run_command("check", "in.csv", "-c", created.id).returncode == 1
    changed = client.validations.update(
        created.id, {"threshold": 0.5, "slug": "mostly", "name": None}
    )
    assert (changed.id, changed.threshold, "name" in changed) == (created.id, 0.5, False)
    assert run_command("check", "in.csv", "-c", "mostly").returncode == 0
    assert [run["status"] for run in rowgate.history()] == ["passed", "failed", "failed"]
    client.validations.delete("mostly")
    with pytest.raises(rowgate.NotFoundError):
        client.validations.get(created.id)


def test_invalid_or_duplicate_document_is_not_stored():
    client = rowgate.Client({"store": "team.db"})
    client.validations.create(HAS_MAIL)
    with pytest.raises(rowgate.UsageError, match="already exists"):
        client.validations.create(HAS_MAIL)
    with pytest.raises(rowgate.ContractError):
        client.validations.update("has-mail", {"rule_type": "pattern", "config": {"pattern": "("}})
    with pytest.raises(rowgate.ContractError, match="language"):
        client.code_blocks.create({"slug": "b", "language": "cobol", "code": "x"})
    with pytest.raises(rowgate.ContractError):
        client.schemas.create({"slug": "s", "schema": {"type": 5}})
    assert [item.rule_type for item in client.validations.list()] == ["not_null"]


def test_schema_resolves_by_id_and_cannot_be_deleted_while_referenced():
    client = rowgate.Client()
    schema = client.schemas.create({"slug": "person", "schema": {"required": ["name"]}})
    client.validations.create(
        {"slug": "v", "rule_type": "schema_validation", "config": {"schema_ref": schema.id}}
    )
    for result in (
        client.validations.run("v", [{"name": 1}, {}]),
        client.schemas.run(schema, [{"name": 1}, {}]),
    ):
        assert result.clean == [{"name": 1}]
    with pytest.raises(rowgate.UsageError, match="the validation `v` uses"):
        client.schemas.delete("person")


def test_workflow_of_stored_components_runs_from_python_and_cli(run_command):
    client = rowgate.Client()
    gate = client.validations.create(HAS_MAIL)
    load, alert = (
        client.code_blocks.create(build_code_block(*item))
        for item in (("load", "len(value)"), ("alert", "'bad'"))
    )
    nodes = {
        "gate": ("validation", gate),
        "load": ("codeblock", load),
        "alert": ("codeblock", alert),
    }
    workflow = client.workflows.create(
        {
            "slug": "etl",
            "nodes": [
                {"id": id, "type": kind, "component_ref": document.id}
                for id, (kind, document) in nodes.items()
            ],
            "edges": [
                {"source": "gate", "target": target, "condition": f"valid == {target == 'load'}"}
                for target in ("load", "alert")
            ],
        }
    )
    assert client.code_blocks.run(load, [1, 2, 3]).output == 3
    assert client.workflows.run(workflow, pl.DataFrame({"mail": ["a", "b"]})).output == 2
    failed = rowgate.run("etl", [{"mail": None}])
    assert not failed and [failed.stages[id]["status"] for id in nodes] == [
        "failed",
        "skipped",
        "passed",
    ]
    assert json.loads(run_command("run", workflow.id, "--input", '[{"mail": "a"}]').stdout) == 1


def test_reconcile_and_a_failed_action(work_directory):
    (work_directory / "a.csv").write_text("n\n1\n")
    (work_directory / "d.yaml").write_text(
        "validations: [{code: SAME, kind: row_count, left: a.csv, right: a.csv}]\n"
        "actions: [{code: NEXT, command: ['false']}]"
    )
    assert rowgate.apply("d.yaml") == {"validation": ["SAME"], "action": ["NEXT"]}
    assert [rowgate.reconcile("SAME", side).status for side in ("LEFT", "right")] == [
        "pending",
        "passed",
    ]
    assert not rowgate.action("NEXT")
    result = rowgate.check([{"n": 1}], {"fields": {"n": int}, "on_pass": "NEXT"})
    with pytest.raises(rowgate.ActionError, match="NEXT"):
        result.raise_on_failure()


def test_examples_are_run():
    rule = {"check": "n > 0", "examples": [{"input": {"n": 0}, "expected": "pass"}]}
    assert "not as expected" in str(rowgate.test({"fields": {"n": int}, "rules": [rule]}))
