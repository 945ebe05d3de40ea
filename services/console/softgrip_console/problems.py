"""softgrip's errors as HTTP answers. Each is {"detail": "the cause, in a sentence"}."""

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from softgrip import errors

_STATUSES: list[tuple[type[Exception], int]] = [
    (errors.UnauthenticatedError, 401),
    (errors.ForbiddenError, 403),
    (errors.NotFoundError, 404),
    (errors.RefusedError, 409),
    (errors.InputError, 422),
    (errors.UnavailableError, 503),
]


class Problem(BaseModel):
    detail: str


async def answer(request: object, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):  # FastAPI's own answer would quote the input
        causes = (
            f"{'.'.join(map(str, each['loc'][1:])) or 'the body'}: {each['msg']}" for each in error.errors()
        )
        error = errors.InputError("\n".join(causes))
    status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
    detail = str(error) if isinstance(error, errors.SoftgripError) else "internal error; see the log"
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, challenge)


async def wrong_method(request: Request, error: Exception) -> JSONResponse:
    """Starlette would name only the first of a path's methods."""
    assert isinstance(error, HTTPException)
    methods = ", ".join(request.app.openapi()["paths"].get(request.url.path, ())).upper()
    return JSONResponse({"detail": error.detail}, 405, {"Allow": methods} if methods else error.headers)
