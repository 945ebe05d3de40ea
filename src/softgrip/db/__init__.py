"""The database of records. Opening it brings it up to date."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from softgrip.errors import SoftgripError


def open_database(path: Path) -> sa.Engine:
    path.parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": 30})

    @sa.event.listens_for(engine, "begin")
    def lock_first(connection: Any) -> None:
        # Takes the write lock up front, so that two processes migrate or claim in turn.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    config = Config()
    config.set_main_option("script_location", "softgrip.db:migrations")
    try:
        with engine.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except (CommandError, sa.exc.DatabaseError) as error:
        engine.dispose()
        raise SoftgripError(f"{path} is damaged or from a newer softgrip: {error}") from error
    return engine
