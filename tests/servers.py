"""PostgreSQL, and a whole fleet with TLS and credentials, as real processes on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from softgrip.auth.credentials import Credentials
from softgrip.db import open_database
from softgrip.settings import Settings
from tests.support import ROOT, Daemon, RedisServer, free_port, tool, wait_for


def postgres_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else tool("initdb")
    return found and Path(found).parent


class Postgres:
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="softgrip-postgres-")), free_port()
        self.options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.as_user = []
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(self.folder, "nobody")
            # Popen's own `user` would fork, which a process with busy gRPC threads does not survive.
            self.as_user = ["setpriv", "--reuid=nobody"]
        initdb = [
            postgres_programs() / "initdb",
            "data",
            "--username=softgrip",
            "--auth=trust",
            "--no-sync",
            "--encoding=UTF8",
        ]
        subprocess.run([*self.as_user, *initdb], check=True, **self.options)
        self.databases = 0

    def url(self, database="postgres"):
        return f"postgresql://softgrip:database-secret@127.0.0.1:{self.port}/{database}"

    def start(self):
        def answers():
            with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return True
            return False

        command = [
            postgres_programs() / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
        ]
        self.process = subprocess.Popen([*self.as_user, *command], **self.options)
        wait_for(answers)

    def new_database(self, migrate=True):
        self.databases += 1
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE test{self.databases}")
        url = self.url(f"test{self.databases}")
        if migrate:
            open_database(url, migrate=True).dispose()
        return url

    def kill(self):
        """Every backend quits at once, and the next start is a crash recovery."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def remove(self):
        self.kill()
        shutil.rmtree(self.folder)


def make_secrets(folder):
    subprocess.run([ROOT / "deploy" / "make-secrets", folder], check=True)
    return folder


class Fleet:
    """`replicas` gives each service's number of processes. They keep their ports when restarted."""

    def __init__(self, folder, database_url, **replicas):
        self.folder, self.secrets, self.daemons = folder, make_secrets(folder / "secrets"), {}
        self.redis = RedisServer(folder, self.secrets)
        self.ports = {f"{name}-{n}": free_port() for name, count in replicas.items() for n in range(count)}
        self.engine = open_database(database_url or folder / "server" / "records.sqlite")
        self.environment = {
            "SOFTGRIP_HOME": str(folder / "server"),
            "SOFTGRIP_DATABASE_URL": database_url or "",
            "SOFTGRIP_REDIS_URL": self.redis.url,
            "SOFTGRIP_TLS_CERT": str(self.secrets / "tls.crt"),
            "SOFTGRIP_TLS_KEY": str(self.secrets / "tls.key"),
            "SOFTGRIP_TLS_CA": str(self.secrets / "ca.crt"),
            "SOFTGRIP_TLS_NAME": "softgrip",
            **{f"SOFTGRIP_{name.upper()}_ADDRESS": self.address(name) for name in replicas},
        }

    def __enter__(self):
        self.redis.start()
        try:
            for daemon in [self.start(name) for name in self.ports]:
                daemon.wait()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in (*self.daemons.values(), self.redis):
            process.kill()
        self.engine.dispose()

    def address(self, service):
        return "ipv4:" + ",".join(
            f"127.0.0.1:{port}" for name, port in self.ports.items() if name.startswith(service)
        )

    def start(self, name):
        log, service = self.folder / f"{name}.log", name.partition("-")[0]
        ports = ("--metrics-port", 0, "--http-port") if service == "console" else ("--port",)
        self.daemons[name] = Daemon(log, "serve", service, *ports, self.ports[name], **self.environment)
        return self.daemons[name]

    def admit(self, name, role="robot", redis_port=None):
        """The settings that a bundle would give."""
        issued = Credentials(self.engine).issue(name, role)
        login, port = f"{issued.redis_user}:{issued.redis_password}", redis_port or self.redis.port
        return Settings(
            robot=name,
            token=issued.token,
            tls_ca=self.secrets / "ca.crt",
            tls_name="softgrip",
            redis_url=f"rediss://{login}@127.0.0.1:{port}",
            picker_address=self.address("picker"),
            relaxation_address=self.address("relaxation"),
            gateway_address=f"127.0.0.1:{free_port()}",  # nobody's, unless its gateway is given it
        )
