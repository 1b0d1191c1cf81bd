"""The events as a model, and as a service for uvicorn."""

import os
from datetime import datetime
from secrets import compare_digest
from typing import Annotated, Literal

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, BeforeValidator, ValidationError


class Event(BaseModel):
    user_id: int
    event_type: Annotated[Literal["view", "click", "checkout"], BeforeValidator(str.lower)]
    timestamp: datetime
    amount: float = 0.0
    device: str | None = None


app = FastAPI()
BEARER = f"Bearer {os.environ.get('ROWGATE_TOKEN')}"


@app.post("/api/gate/events")
async def validate_events(request: Request) -> Response:
    """Reads the raw request, which is faster than typed parameters and dependencies."""
    if not compare_digest(request.headers.get("authorization", ""), BEARER):
        return Response(status_code=401)
    clean, rejects = [], []
    for line in (await request.body()).splitlines():
        try:
            clean.append(Event.model_validate_json(line).model_dump_json(exclude_none=True))
        except ValidationError as error:
            rejects.append(error.json(include_url=False))
    body = f'{{"clean":[{",".join(clean)}],"rejects":[{",".join(rejects)}]}}'
    return Response(body, media_type="application/json")
