"""The routes, and their limits. No message and no log holds any of an article."""

import asyncio
import threading
from typing import Annotated, Any

import pydantic
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from tfpipe.core.progress import log
from tfpipe.serving.backlog import Backlog, FullError

MAX_BODY_BYTES = 4 * 2**20
MAX_ARTICLES = 128
MAX_UPLOAD_SECONDS = 20

_SHAPE = 'Send {"articles": ["an article", ...]}.'
_RETRY = {"Retry-After": "1"}


class _Body(pydantic.BaseModel, extra="forbid", strict=True):
    articles: Annotated[list[str], pydantic.Field(max_length=MAX_ARTICLES, fail_fast=True)]


def make_app(backlog: Backlog, warm: threading.Event) -> Starlette:
    async def health(request: Request) -> JSONResponse:
        if warm.is_set():
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "loading"}, 503, _RETRY)

    async def summarize(request: Request) -> JSONResponse:
        articles = _articles(await _body(request))
        if not warm.is_set():
            raise HTTPException(503, "The model is still loading. Wait for GET /health to give 200.", _RETRY)
        if not articles:
            return JSONResponse({"summaries": []})
        try:
            results = asyncio.wrap_future(backlog.submit(articles))
        except FullError:
            raise HTTPException(503, "The queue is full. Try again shortly.", _RETRY) from None
        leaving: asyncio.Future[Any] = asyncio.ensure_future(
            request.receive()
        )  # Nothing else follows a body.
        await asyncio.wait([results, leaving], return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        if results.cancel():
            raise HTTPException(408, "The client has left.")
        if error := results.exception():  # Its text may quote an article.
            log.error("The model failed on a request, with %s.", type(error).__name__)
            raise HTTPException(500, "The model failed on these articles.")
        return JSONResponse({"summaries": results.result()})

    routes = [Route("/health", health), Route("/summarize", summarize, methods=["POST"])]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})


async def _body(request: Request) -> bytearray:
    too_large = f"The body is above the limit of {MAX_BODY_BYTES >> 20} MiB. Send fewer or shorter articles."
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise HTTPException(413, too_large)
    body = bytearray()
    try:
        async with asyncio.timeout(MAX_UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, too_large)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {MAX_UPLOAD_SECONDS} seconds.") from None
    return body


def _articles(body: bytearray) -> list[str]:
    try:
        return _Body.model_validate_json(body).articles
    except pydantic.ValidationError as error:
        fault = error.errors(include_input=False)[0]
    if fault["type"] == "json_invalid":
        raise HTTPException(400, f"The body is not JSON in UTF-8: {fault['ctx']['error']}. {_SHAPE}")
    if fault["type"] == "too_long":
        raise HTTPException(413, f"A request may have {MAX_ARTICLES} articles at most. Send several.")
    place = ".".join(map(str, fault["loc"])) or "The body"
    raise HTTPException(422, f"{place:.40}: {fault['msg']}. {_SHAPE}")


async def _refusal(request: Request, error: Any) -> JSONResponse:
    known = ". The routes are POST /summarize and GET /health." if error.status_code in (404, 405) else ""
    return JSONResponse({"error": error.detail + known}, error.status_code, error.headers)
