"""Settings, each read from the environment as SOFTGRIP_<NAME>."""

from pathlib import Path

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from softgrip.errors import InputError

LOOPBACK = "127.0.0.1"
PORTS = {
    "picker": 50051,
    "vision": 50052,
    "hardness": 50053,
    "relaxation": 50054,
    "gateway": 50055,
    "tuner": 50056,
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SOFTGRIP_", env_ignore_empty=True)

    home: Path = Path("~/.softgrip")
    """Holds the records, trained models, a user's crops and each gateway's journal."""

    redis_url: SecretStr | None = None
    """The command link between separate processes."""

    broker_url: SecretStr | None = None
    """Celery's Redis, which must not be the command link's. Without it, a tuner runs its own jobs."""

    store_url: str | None = None
    """Models and datasets: a folder or s3://BUCKET/PREFIX. Default: `models` under `home`."""

    job_lease_s: float = Field(30.0, ge=1, le=3600)
    """How long a silent worker keeps its unit of a job."""

    tuner_address: str | None = None
    """Default: the picker's, which is where `softgrip serve` has all of its services."""

    picker_address: str = f"{LOOPBACK}:{PORTS['picker']}"
    vision_address: str = f"{LOOPBACK}:{PORTS['vision']}"
    hardness_address: str = f"{LOOPBACK}:{PORTS['hardness']}"
    relaxation_address: str = f"{LOOPBACK}:{PORTS['relaxation']}"

    ceiling_n: float = Field(12.0, gt=0, le=200)
    """The gateway's own force limit, whatever a plan says."""

    vision_workers: int = Field(2, ge=1, le=64)
    """Frames measured at once; more are refused."""

    @field_validator("home")
    @classmethod
    def _expand(cls, home: Path) -> Path:
        return home.expanduser()

    @property
    def models(self) -> Path | str:
        return self.store_url or self.home / "models"

    @property
    def database(self) -> Path:
        return self.home / "records.sqlite"


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"SOFTGRIP_{str(first['loc'][0]).upper()}: {first['msg']}") from error
