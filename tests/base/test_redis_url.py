import pytest

from softgrip.errors import InputError
from softgrip.link.redis_url import RedisUrl

LOOKUP = "?sentinel_username=lookup&sentinel_password=a%26b"


def test_a_sentinel_url_keeps_the_two_logins_apart():
    pool = (
        RedisUrl.parse(f"rediss+sentinel://me:p%40ss@one,[::1]:7/commands/2{LOOKUP}").open().connection_pool
    )
    primary = [pool.connection_kwargs[key] for key in ("username", "password", "db")]
    sentinels = [
        [each.connection_pool.connection_kwargs[key] for key in ("host", "port", "username", "password")]
        for each in pool.sentinel_manager.sentinels
    ]
    assert (pool.service_name, primary) == ("commands", ["me", "p@ss", 2])
    assert sentinels == [["one", 26379, "lookup", "a&b"], ["::1", 7, "lookup", "a&b"]]


@pytest.mark.parametrize(
    ("given", "bundled"),
    [
        ("rediss://admin:hunter2@farm:6379/1?password=hunter2", "rediss://robot:own@farm:6379/1"),
        ("redis://localhost", "redis://robot:own@localhost"),
        ("rediss+sentinel://:hunter2@a:1,b:2/commands", "rediss+sentinel://robot:own@a:1,b:2/commands"),
        (f"rediss+sentinel://a/commands{LOOKUP}", f"rediss+sentinel://robot:own@a/commands{LOOKUP}"),
    ],
)
def test_a_robot_gets_the_place_with_its_own_login(given, bundled):
    assert RedisUrl.parse(given).for_robots().with_login("robot:own") == bundled


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("farm:6379", "redis://HOST:PORT"),
        ("sentinel://:hunter2@farm", "redis://HOST:PORT"),
        ("rediss://a:1,b:2", "redis://HOST:PORT"),
        ("rediss://me:hunter2/x@farm", "redis://HOST:PORT"),
        ("rediss+sentinel://a:1,/commands", "redis://HOST:PORT"),
        ("rediss+sentinel://a:port/commands", "redis://HOST:PORT"),
        ("rediss+sentinel://:hunter2@a:1", "/NAME"),
        ("rediss+sentinel://a:1/commands/first", "/NAME"),
        ("rediss+sentinel://a:1/commands?password=hunter2", "only the options"),
        ("redis+sentinel://localhost,farm/commands", r"use rediss\+sentinel://"),
        ("rediss+sentinel://a:1/commands?sentinel_password=hunter2", "no robot may have its password"),
    ],
)
def test_a_bad_or_unsafe_url_issues_no_credentials(cli, url, cause):
    with pytest.raises(InputError, match=cause):
        RedisUrl.parse(url).for_robots()
    assert "hunter2" not in cli.error("robots", "add", "a", "--redis", url)
    assert cli.json("robots", "list") == {"holders": []}
