"""The store's validations, schemas, code blocks, workflows and contracts."""

from __future__ import annotations

import builtins
import json
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from . import _native
from ._check import CheckResult, check
from ._config import JobConfig, Path
from ._contract import compile_text, to_json
from ._jobs import RunResult, run_definition
from .errors import UsageError


class Document(Mapping[str, Any]):
    """A stored definition. Its keys, `id` among them, are attributes too."""

    id: str

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self._definition = {**(stored["definition"] or {}), "id": stored["id"]}

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or key not in self._definition:
            raise AttributeError(key)
        return self._definition[key]

    def __getitem__(self, key: str) -> Any:
        return self._definition[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._definition)

    def __len__(self) -> int:
        return len(self._definition)

    def __repr__(self) -> str:
        return f"Document({self._definition!r})"


def _get_identifier(document: Document | str) -> str:
    return document.id if isinstance(document, Document) else str(document)


class Collection:
    """The documents of one kind. A `document` argument is an id, a slug or a `Document`."""

    _kind: ClassVar[str]

    def __init__(self, store: Path | None, vars: Mapping[str, object]) -> None:
        self._store = store
        self._vars = vars

    def _build_config(
        self, vars: Mapping[str, object] | None = None, **resources: Any
    ) -> JobConfig:
        return JobConfig({**self._vars, **(vars or {})}, self._store, **resources)

    def _save(self, definition: Mapping[str, Any], replaced_id: str | None) -> Document:
        return Document(
            json.loads(
                _native.save_document(
                    self._kind, to_json(definition), replaced_id, self._build_config()
                )
            )
        )

    def _get_source(self, document: Document | str) -> tuple[str, str]:
        _, file, text = _native.get_document(
            self._kind, _get_identifier(document), self._build_config()
        )
        return file, text

    def create(self, definition: Mapping[str, Any]) -> Document:
        """Validates and stores `definition`. Raises `UsageError` if its slug already exists."""
        return self._save(definition, None)

    def get(self, document: Document | str) -> Document:
        return Document(
            json.loads(
                _native.get_document(self._kind, _get_identifier(document), self._build_config())[0]
            )
        )

    def list(self) -> builtins.list[Document]:
        return [
            Document(stored)
            for stored in json.loads(_native.list_documents(self._kind, self._build_config()))
        ]

    def update(self, document: Document | str, changes: Mapping[str, Any]) -> Document:
        """Replaces the keys in `changes`, and removes those that are None there."""
        current = self.get(document)
        removed = {"id", *(key for key, value in changes.items() if value is None)}
        return self._save(
            {key: value for key, value in {**current, **changes}.items() if key not in removed},
            current.id,
        )

    def delete(self, document: Document | str) -> None:
        """Deletes `document`. Raises `UsageError` if another document references it."""
        _native.delete_document(self._kind, _get_identifier(document), self._build_config())


class _CheckCollection(Collection):
    def _build_contract_text(self, text: str) -> str:
        return text

    def run(
        self,
        document: Document | str,
        data: Any,
        *,
        vars: Mapping[str, object] | None = None,
        **options: Any,
    ) -> CheckResult:
        """Checks `data`, as `rowgate.check` does."""
        file, text = self._get_source(document)
        contract = compile_text(file, self._build_contract_text(text), self._build_config(vars))
        return check(data, contract, store=self._store, **options)


class Validations(_CheckCollection):
    _kind = "component"

    def _build_contract_text(self, text: str) -> str:
        bundle = json.loads(text)
        return to_json({"name": bundle["validations"]["slug"], **bundle})


class Schemas(_CheckCollection):
    _kind = "schema"

    def _build_contract_text(self, text: str) -> str:
        stored = json.loads(text)
        return to_json({"name": stored["slug"], "schema": stored["schema"]})


class Contracts(_CheckCollection):
    _kind = "contract"


class _PipelineCollection(Collection):
    def run(self, document: Document | str, input: Any = None, **options: Any) -> RunResult:
        """Runs `document`, as `rowgate.run` does."""
        file, text = self._get_source(document)
        return run_definition(
            file, text, self._kind == "code_block", input, self._build_config(**options)
        )


class CodeBlocks(_PipelineCollection):
    _kind = "code_block"


class Workflows(_PipelineCollection):
    _kind = "workflow"


class Client:
    """Manages the documents of `store`, which is created on first use. The default is that of the command."""

    def __init__(
        self,
        store: Path | Mapping[str, Any] | None = None,
        *,
        vars: Mapping[str, object] | None = None,
    ) -> None:
        if isinstance(store, Mapping):
            if unknown := set(store) - {"store", "vars"}:
                raise UsageError(
                    f"the client config accepts `store` and `vars`, not {', '.join(sorted(unknown))}"
                )
            location = store.get("store")
            vars = store.get("vars", vars)
        else:
            location = store
        self.validations = Validations(location, vars or {})
        self.schemas = Schemas(location, vars or {})
        self.code_blocks = CodeBlocks(location, vars or {})
        self.workflows = Workflows(location, vars or {})
        self.contracts = Contracts(location, vars or {})
