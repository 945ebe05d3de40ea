"""Who may call what. A method that is not listed here is open to nobody."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from softgrip.errors import ForbiddenError

Role = Literal["robot", "operator", "trainer"]

_ROBOT, _OPERATOR, _TRAINER = {"robot"}, {"operator"}, {"trainer"}

ROLES: dict[str, set[str]] = {
    # Only a robot's own program moves its gripper. An operator can stop it, and clear a stop.
    "PickerService/Plan": _ROBOT,
    "PickerService/Grip": _ROBOT,
    "PickerService/Release": _ROBOT,
    "PickerService/AcquireLease": _ROBOT,
    "PickerService/RenewLease": _ROBOT,
    "PickerService/Stop": _ROBOT | _OPERATOR,
    "PickerService/GetStatus": _ROBOT | _OPERATOR,
    "PickerService/GetPick": _ROBOT | _OPERATOR,
    "PickerService/StopFleet": _OPERATOR,
    "PickerService/Reset": _OPERATOR,
    "VisionService/Measure": _ROBOT | _OPERATOR | _TRAINER,
    "HardnessService/Predict": _ROBOT | _OPERATOR | _TRAINER,
    "RelaxationService/Forecast": _ROBOT | _OPERATOR | _TRAINER,
    "TunerService/Suggest": _TRAINER,
    "TunerService/Analyse": _TRAINER,
    "TunerService/UploadDataset": _TRAINER,
    "TunerService/SubmitJob": _TRAINER,
    "TunerService/CancelJob": _TRAINER,
    "TunerService/WatchJob": _TRAINER | _OPERATOR,
    "TunerService/ListJobs": _TRAINER | _OPERATOR,
}


@dataclass(frozen=True)
class Caller:
    name: str
    role: str
    token: str = field(repr=False)


# None on a loopback server without credentials, where every caller may do everything.
caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


def require_own(robot_id: str) -> str:
    """A robot may speak only for itself."""
    if (who := caller.get()) and who.role == "robot" and who.name != robot_id:
        raise ForbiddenError(f"{who.name} may not act for another robot")
    return robot_id


def on_behalf() -> tuple[tuple[str, str], ...]:
    """Metadata that passes the caller's own authority on to another service."""
    return (("authorization", f"Bearer {who.token}"),) if (who := caller.get()) else ()
