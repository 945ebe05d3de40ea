import asyncio

import pytest
import sqlalchemy as sa

from softgrip.db import open_database
from softgrip.db.on_loop import LoopQuery
from softgrip.db.schema import robots
from softgrip.errors import UnavailableError

KEY = sa.select(robots.c.stop_key).where(robots.c.robot_id == sa.bindparam("name"))


def write(engine, statement):
    with engine.begin() as db:
        db.execute(statement)


async def test_callers_who_wait_together_share_a_run_but_only_their_own_answer(engine, monkeypatch):
    write(engine, robots.insert().values([{"robot_id": name, "stop_key": name.upper()} for name in "ab"]))
    query, runs = LoopQuery(engine, KEY), []
    monkeypatch.setattr(query, "_run", lambda values, run=query._run: runs.append(values) or run(values))
    names = 50 * "a" + 50 * "b"
    assert await asyncio.gather(*(query.rows(name=n) for n in names)) == [[(n.upper(),)] for n in names]
    assert len(runs) == 3


async def test_no_answer_is_older_than_its_call(engine, monkeypatch):
    query, read, go_on = LoopQuery(engine, KEY), asyncio.Event(), asyncio.Event()

    async def slow(values, run=query._run):
        rows = await run(values)
        read.set()
        await go_on.wait()
        return rows

    monkeypatch.setattr(query, "_run", slow)
    early = asyncio.create_task(query.rows(name="a"))
    await read.wait()
    write(engine, robots.insert().values(robot_id="a", stop_key="new"))
    late = asyncio.create_task(query.rows(name="a"))
    await asyncio.sleep(0)
    go_on.set()
    assert (await early, await late) == ([], [("new",)])


async def test_an_outage_is_named_and_a_restart_costs_no_read(postgres):
    engine = open_database(postgres.new_database())
    query, idle = LoopQuery(engine, KEY), LoopQuery(engine, KEY)
    assert await query.rows(name="a") == await idle.rows(name="a") == []
    postgres.kill()
    try:
        with pytest.raises(UnavailableError, match="cannot use the database") as error:
            await query.rows(name="a")
    finally:
        postgres.start()
    assert "database-secret" not in str(error.value)
    assert await query.rows(name="a") == await idle.rows(name="a") == []
    engine.dispose()
