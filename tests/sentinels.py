"""A Redis primary, its replica and three Sentinels, all with TLS and passwords, on loopback."""

import contextlib
import subprocess

import redis

from tests.support import RedisServer, accepts, free_port, succeeds, tool, wait_for

_CONFIGURATION = """\
bind 127.0.0.1
port 0
tls-port {port}
tls-cert-file {secrets}/tls.crt
tls-key-file {secrets}/tls.key
tls-ca-cert-file {secrets}/ca.crt
tls-auth-clients no
tls-replication yes
requirepass sentinel-secret
user lookup on >lookup-secret +sentinel|masters
sentinel monitor commands 127.0.0.1 {primary_port} 2
sentinel auth-pass commands redis-secret
sentinel down-after-milliseconds commands 2000
sentinel failover-timeout commands 5000
"""


class Sentinels:
    """Stands in for a `RedisServer`."""

    def __init__(self, folder, secrets):
        self.folder, self.secrets, self.processes = folder, secrets, []
        self.ports = [free_port() for _ in range(3)]
        self.primary, self.replica = (RedisServer(folder, secrets) for _ in range(2))
        for server in (self.primary, self.replica):
            server.options += ["--tls-replication", "yes", "--tls-ca-cert-file", secrets / "ca.crt"]
            server.options += ["--masterauth", "redis-secret", "--repl-diskless-sync-delay", 0]
            server.options += ["--dbfilename", f"{server.port}.rdb"]
        self.replica.options += ["--replicaof", "127.0.0.1", self.primary.port]
        self.port = self.primary.port
        hosts = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        login = "sentinel_username=lookup&sentinel_password=lookup-secret"
        self.url = f"rediss+sentinel://default:redis-secret@{hosts}/commands?{login}"

    def start(self):
        for server in (self.primary, self.replica):
            server.start()
        with self.connect(self.replica.port, "redis-secret") as replica:
            wait_for(lambda: succeeds(lambda: replica.info()["master_link_status"]) == "up")
        for port in self.ports:
            text = _CONFIGURATION.format(port=port, secrets=self.secrets, primary_port=self.primary.port)
            (path := self.folder / f"sentinel-{port}.conf").write_text(text)
            with path.with_suffix(".log").open("w") as log:
                self.processes.append(
                    subprocess.Popen([tool("redis-server"), path, "--sentinel"], stdout=log)
                )
        for port in self.ports:
            wait_for(lambda port=port: accepts(port) and self._knows_everyone(port))

    def kill(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for server in (self.primary, self.replica):
            with contextlib.suppress(AttributeError):  # it never started
                server.kill()

    def connect(self, port, password="sentinel-secret"):
        return redis.Redis(
            "127.0.0.1", port, password=password, ssl=True, ssl_ca_certs=self.secrets / "ca.crt", protocol=2
        )

    def _knows_everyone(self, port):
        with self.connect(port) as sentinel:
            state = sentinel.sentinel_master("commands")
        return (state["num-other-sentinels"], state["num-slaves"]) == (2, 1)
