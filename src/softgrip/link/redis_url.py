"""Where the command link's Redis is: one server, or whichever one its Sentinels call the primary.

rediss://USER:PASSWORD@HOST:PORT/DB
rediss+sentinel://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME/DB?sentinel_username=U&sentinel_password=P
"""

import re
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from redis.asyncio import Redis

from softgrip.errors import InputError
from softgrip.link.sentinel import PrimaryPool
from softgrip.settings import is_loopback

_SENTINEL_PORT = 26379
_FORM = "a Redis URL is redis://HOST:PORT or redis+sentinel://HOST:PORT,HOST:PORT/NAME (rediss for TLS)"
# Not urlsplit, which refuses a list of hosts that has an IPv6 address in it.
_PARTS = re.compile(r"([a-zA-Z+]+)://(?:([^/?]*)@)?([^/?]*)([^?]*)(?:\?(.*))?")


@dataclass(frozen=True, repr=False)  # it may hold passwords
class RedisUrl:
    scheme: str
    login: str
    hosts: str
    path: str
    query: str

    @classmethod
    def parse(cls, url: str) -> Self:
        if not (match := _PARTS.fullmatch(url)):
            raise InputError(_FORM)
        scheme, *rest = match.groups("")
        return cls(scheme.lower(), *rest)

    @property
    def place(self) -> str:
        """For messages: it has no password in it."""
        return self.hosts + self.path

    def open(self, **options: Any) -> Redis:
        """`options` are redis-py's, for each connection. Nothing is dialled yet."""
        if not self._by_sentinel:
            try:
                return Redis.from_url(self.with_login(self.login), **options)
            except ValueError:
                raise InputError(_FORM) from None
        name, db = self._primary()
        user, _, password = map(unquote, self.login.partition(":"))
        options["ssl"] = self._tls
        login = {"username": user or None, "password": password or None, "db": db}
        return Redis.from_pool(
            PrimaryPool(name, self._addresses(), options | self._sentinel_login(), options | login)
        )

    def with_login(self, login: str) -> str:
        """The whole URL. A login is USER:PASSWORD."""
        return f"{self.scheme}://{login and login + '@'}{self.place}{self.query and '?' + self.query}"

    def for_robots(self) -> Self:
        """As much of it as a bundle may hold: the place, and the Sentinels' login if that can do no harm."""
        if self.scheme.removesuffix("+sentinel") not in ("redis", "rediss"):
            raise InputError(_FORM)
        hosts = [host for host, _ in self._addresses()]
        if not (self._tls or all(map(is_loopback, hosts))):
            secure = self.scheme.replace("redis", "rediss")
            raise InputError(f"a robot's Redis password must travel over TLS: use {secure}://")
        if not self._by_sentinel:
            if len(hosts) > 1:
                raise InputError(_FORM)
            return replace(self, login="", query="")
        self._primary()
        login = self._sentinel_login()
        if login and login.get("username", "default") == "default":
            raise InputError(
                "the Sentinels' default user can reconfigure them, so no robot may have its password: "
                "give a sentinel_username that may only run SENTINEL MASTERS"
            )
        return replace(self, login="")

    @property
    def _by_sentinel(self) -> bool:
        return self.scheme in ("redis+sentinel", "rediss+sentinel")

    @property
    def _tls(self) -> bool:
        return self.scheme.startswith("rediss")

    def _addresses(self) -> list[tuple[str, int]]:
        try:
            parts = [urlsplit(f"//{each}") for each in self.hosts.split(",")]
            addresses = [(each.hostname or "", each.port or _SENTINEL_PORT) for each in parts]
        except ValueError:
            raise InputError(_FORM) from None
        if not all(host for host, _ in addresses):
            raise InputError(_FORM)
        return addresses

    def _primary(self) -> tuple[str, int]:
        if not (match := re.fullmatch(r"/([^/]+)(?:/([0-9]+)?)?", self.path)):
            raise InputError(
                "a Sentinel URL ends in /NAME or /NAME/DB, with the name after `sentinel monitor`"
            )
        return unquote(match[1]), int(match[2] or 0)

    def _sentinel_login(self) -> dict[str, str]:
        given = dict(parse_qsl(self.query, keep_blank_values=True))
        if given.keys() - {"sentinel_username", "sentinel_password"}:
            raise InputError("a Sentinel URL takes only the options sentinel_username and sentinel_password")
        return {key.removeprefix("sentinel_"): value for key, value in given.items() if value}
