"""Who is using the console, and what they may do."""

import asyncio

from fastapi import APIRouter

from softgrip.auth.access import ROLES, caller
from softgrip.grippers import profile_names
from softgrip.outcomes import REASON_NAMES, STATE_NAMES
from softgrip_console.backends import BackendsDep
from softgrip_console.messages import View

router = APIRouter(tags=["Session"])


class Session(View):
    name: str | None
    """None where no credentials are asked for."""
    role: str | None
    may_call: list[str]
    """The gRPC methods that are open to this role."""
    outcomes: list[str]
    reasons: list[str]
    crops: list[str]
    grippers: list[str]


@router.get("/session")
async def get_session(backends: BackendsDep) -> Session:
    who = caller.get()
    return Session(
        name=who.name if who else None,
        role=who.role if who else None,
        may_call=[method for method, roles in ROLES.items() if not who or who.role in roles],
        outcomes=list(STATE_NAMES),
        reasons=list(REASON_NAMES),
        crops=await asyncio.to_thread(backends.lab.crops),
        grippers=profile_names(),
    )
