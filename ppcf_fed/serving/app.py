"""The routes, and who may use them. Nothing here logs a request."""

import logging
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from anyio import CapacityLimiter, fail_after, to_thread
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from ppcf_fed.errors import InputError
from ppcf_fed.explain import wording
from ppcf_fed.provider import Provider
from ppcf_fed.serving import contract
from ppcf_fed.serving.answers import Answers, Charge, FieldsError, Work
from ppcf_fed.serving.keys import DeniedError, Keys
from ppcf_fed.serving.page import render_page

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
AT_ONCE = 2  # threads; more would only contend for the interpreter
TURN_SECONDS = 0.2  # after which a long batch goes to the back of the queue
QUICK_BYTES = 1_000  # a patient or two, whom it is faster to answer than to hand to a thread
HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'none'; frame-ancestors 'none'; base-uri 'none'",
}
PROBLEMS = {
    400: "The request did not arrive whole",
    401: "No valid API key",
    403: "The key's lifetime budget is spent, or the host's name is not this machine's",
    408: "The body was too slow to arrive",
    409: "The page that asks is no longer this provider's",
    413: "The body or the batch is too large",
    422: "The body does not fit this description",
    429: "Over the key's rate: see Retry-After",
}


def create_app(provider: Provider, keys: Keys | None = None) -> FastAPI:
    # FastAPI's own pages of docs load scripts from the internet.
    app = FastAPI(
        title="ppcf-fed",
        version=version("ppcf-fed"),
        description=wording.CAVEAT,
        docs_url=None,
        redoc_url=None,
    )
    answers, turns = Answers(provider), CapacityLimiter(AT_ONCE)
    page = render_page(provider, needs_key=keys is not None)
    fast = provider.policy.method == "search" and not provider.task.outside

    async def respond(request: Request, begin: Callable[[bytes, Charge], Work]) -> Response:
        try:
            if request.headers.get("page-edition", page.edition) != page.edition:
                raise DeniedError(409, "The provider's form has changed. Load the page again.")
            charge, body = _admit(request, keys), await _body(request)
            quick = fast and len(body) < QUICK_BYTES
            work = begin(body, charge)
            content = _take_turn(work) if quick else b""
            while not content:
                content = await to_thread.run_sync(_take_turn, work, limiter=turns)
                if not content and await request.is_disconnected():
                    raise DeniedError(400, "The client left before the answer was ready.")
            return Response(content, headers=HEADERS, media_type="application/json")
        except FieldsError as error:
            return _problem(422, str(error), fields=error.fields)
        except InputError as error:
            return _problem(422, str(error))
        except DeniedError as error:
            return _problem(error.status, str(error), error.headers)
        except Exception as error:
            # An exception's text may quote a patient, so only its kind and place are logged.
            place = "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger(__name__).error("%s while answering\n%s", type(error).__name__, place)
            return _problem(500, "The provider could not answer. Its log says where it failed.")

    def described(body: type[contract.Patients], reply: type) -> dict[str, Any]:
        extra = contract.request_body(body, provider.task.schema, provider.policy)
        problems = {
            status: {"model": contract.Problem, "description": text} for status, text in PROBLEMS.items()
        }
        security: dict[str, Any] = {"security": [{"key": []}]} if keys else {}
        return {"response_model": reply, "responses": problems, "openapi_extra": extra | security}

    @app.post("/predict", **described(contract.Patients, contract.Predictions))
    async def predict(request: Request) -> Response:
        """Each patient's risk and decision."""
        return await respond(request, answers.predict)

    @app.post("/explain", **described(contract.Question, contract.Explanations))
    async def explain(request: Request) -> Response:
        """What would have changed each patient's decision."""
        return await respond(request, answers.explain)

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "release": answers.release}

    for path, (content, kind) in page.files.items():
        app.add_route(path, partial(_file, content, kind), name=path, include_in_schema=False)
    app.openapi()["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return app


def _take_turn(work: Work) -> bytes:
    """The answer, or nothing if it needs another turn."""
    end = time.monotonic() + TURN_SECONDS
    return next(content for content in work if content or time.monotonic() > end)


def _admit(request: Request, keys: Keys | None) -> Charge:
    if keys is not None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        return partial(keys.charge, keys.identify(key.strip() if scheme.lower() == "bearer" else None))
    # Otherwise a web page could reach this port by pointing its own name at loopback.
    if request.url.hostname not in LOOPBACK_NAMES:
        raise DeniedError(403, "Without API keys, this provider answers only at localhost.")
    return lambda _patients, _turn: None


async def _body(request: Request) -> bytes:
    too_large = DeniedError(413, f"The body is over {contract.MAX_BYTES:,} bytes. Send fewer patients.")
    if int(request.headers.get("content-length", 0)) > contract.MAX_BYTES:
        raise too_large
    body = bytearray()
    try:
        with fail_after(contract.MAX_SECONDS_TO_ARRIVE):
            async for chunk in request.stream():
                body += chunk
                if len(body) > contract.MAX_BYTES:
                    raise too_large
    except TimeoutError:
        reason = f"The body did not arrive within {contract.MAX_SECONDS_TO_ARRIVE} s. Send it again."
        raise DeniedError(408, reason, {"Connection": "close"}) from None
    except ClientDisconnect:
        raise DeniedError(400, "The request did not arrive whole.") from None
    return bytes(body)


def _problem(status: int, detail: str, headers: dict[str, str] | None = None, **more: Any) -> Response:
    return JSONResponse({"detail": detail, **more}, status, HEADERS | (headers or {}))


async def _file(content: str, kind: str, _: Request) -> Response:
    return Response(content, headers=HEADERS, media_type=kind)
