"""The deployment files, as far as they can be checked with no container engine."""

import base64
import contextlib
import os
import re
import shutil
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client import REGISTRY

import softgrip_app.training.worker  # noqa: F401  # importing these registers their metrics
import softgrip_records.fleet
import softgrip_records.monitor
import softgrip_records.records  # noqa: F401
from softgrip.auth.bundle import Bundle
from softgrip_app.wiring import SERVICES
from tests.servers import make_secrets
from tests.support import (
    BERRIES,
    ROOT,
    SOFTGRIP,
    Daemon,
    accepts,
    berry_scene,
    free_port,
    save_scene,
    tool,
    wait_for,
)


def needs(*programs):
    found = all(map(tool, programs)) and sys.platform == "linux"
    return pytest.mark.skipif(not found, reason=f"needs Linux and {', '.join(programs)}, from conda-forge")


@pytest.fixture
def deploy(tmp_path):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets"))
    make_secrets(tmp_path / "deploy/k8s/overlays/development/secrets")
    return tmp_path / "deploy"


def build(deploy, overlay):
    return subprocess.check_output(
        [tool("kubectl"), "kustomize", deploy / "k8s/overlays" / overlay], text=True
    )


@contextlib.contextmanager
def running(*command, **options):
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@needs("kubectl", "kube-apiserver", "etcd")
def test_a_real_api_server_accepts_both_overlays_strictly(deploy):
    secrets, (etcd, peers, api) = (
        deploy / "k8s/overlays/development/secrets",
        (f"127.0.0.1:{free_port()}" for _ in range(3)),
    )
    subprocess.run([tool("openssl"), "genrsa", "-out", "accounts.key"], check=True)
    Path("tokens.csv").write_text("test,admin,admin,system:masters\n")
    store = f"--data-dir=etcd --listen-client-urls=http://{etcd} --advertise-client-urls=http://{etcd}"
    store += f" --listen-peer-urls=http://{peers} --initial-advertise-peer-urls=http://{peers} --initial-cluster=default=http://{peers}"
    server = f"""
        --etcd-servers=http://{etcd} --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --secure-port={api.split(":")[1]}
        --endpoint-reconciler-type=none --token-auth-file=tokens.csv --service-account-issuer=test
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
        --tls-cert-file={secrets}/tls.crt --tls-private-key-file={secrets}/tls.key
    """
    reach = f"--server=https://{api} --certificate-authority={secrets}/ca.crt --token=test --cache-dir=cache"

    def kubectl(arguments, manifests=None):
        command = [tool("kubectl"), "--kubeconfig=/dev/null", *reach.split(), *arguments.split()]
        return subprocess.run(command, input=manifests, capture_output=True, text=True, check=False)

    with running(tool("etcd"), *store.split()), running(tool("kube-apiserver"), *server.split()) as process:
        wait_for(lambda: process.poll() or kubectl("get --raw /readyz").returncode == 0, 120)
        assert (
            kubectl("create -f -", (deploy / "k8s/overlays/production/namespace.yaml").read_text()).returncode
            == 0
        )
        assert kubectl("label namespace softgrip pod-security.kubernetes.io/warn=restricted").returncode == 0
        check = "apply --server-side --dry-run=server --validate=strict --warnings-as-errors -f -"
        for overlay in ("development", "production"):
            applied = kubectl(check, manifests := build(deploy, overlay))
            assert applied.returncode == 0, applied.stderr
        for right, wrong in (
            ("readinessProbe", "readynessProbe"),
            ("runAsNonRoot: true", "runAsNonRoot: false"),
        ):
            assert kubectl(check, manifests.replace(right, wrong)).returncode != 0


@needs("kubectl")
def test_every_part_is_probed_limited_budgeted_and_scaled(deploy):
    found = {
        (each["kind"], each["metadata"]["name"]): each
        for each in yaml.safe_load_all(build(deploy, "production"))
    }
    for name in (*SERVICES, "worker"):
        (container,) = found["Deployment", name]["spec"]["template"]["spec"]["containers"]
        assert {"readinessProbe", "livenessProbe"} <= container.keys()
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert {("PodDisruptionBudget", name), ("HorizontalPodAutoscaler", name)} <= found.keys()


class Node:
    """Plays the kubelet: each pod gets a loopback address, and its manifest's command and environment."""

    def __init__(self, manifests, root, database_url):
        self.root, self.database_url = root, database_url
        self.named = {
            each["metadata"]["name"]: each for each in manifests if each["kind"] in ("ConfigMap", "Secret")
        }
        kinds = ("Deployment", "Job")
        self.pods = {
            each["metadata"]["name"]: each["spec"]["template"]["spec"]
            for each in manifests
            if each["kind"] in kinds
        }
        self.ips = {name: f"127.0.{os.getpid() % 250 + 1}.{n}" for n, name in enumerate(self.pods, start=2)}
        self.ips["redis-commands"] = "127.0.0.1"  # the one address that its certificate names
        self.redis_port = free_port()

    def data(self, name):
        each = self.named.get(name, {"kind": "", "data": {}})
        decode = (lambda text: base64.b64decode(text).decode()) if each["kind"] == "Secret" else str
        return {key: decode(value) for key, value in each["data"].items()}

    def local(self, text):
        """Stands in for the cluster's DNS and each pod's mounts."""
        text = re.sub(r"^(/etc/softgrip/tls|/store|/tmp/softgrip)", rf"{self.root}\1", text)
        text = re.sub(r"^postgresql://.*", self.database_url, text)
        text = re.sub(r"(^|:)6379$", rf"\g<1>{self.redis_port}", text)
        return re.sub(r"(?<=[/@])([a-z-]+)(?=:\d+$)", lambda host: self.ips[host[1]], text)

    def command(self, name):
        (container,), environment = self.pods[name]["containers"], {}
        for volume in self.pods[name].get("volumes", []):
            (mount,) = (
                Path(self.local(m["mountPath"]))
                for m in container["volumeMounts"]
                if m["name"] == volume["name"]
            )
            for file, text in self.data(volume.get("secret", {}).get("secretName")).items():
                if not (mount / file).exists():
                    mount.mkdir(parents=True, exist_ok=True)
                    (mount / file).write_text(text)
        for source in container.get("envFrom", []):
            environment |= self.data(next(iter(source.values()))["name"])
        for each in container["env"]:
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            environment[each["name"]] = (
                self.data(secret["name"])[secret["key"]] if secret else each.get("value", self.ips[name])
            )
        environment = {key: self.local(value) for key, value in environment.items()}
        arguments = [
            self.local(re.sub(r"\$\((\w+)\)", lambda m: environment[m[1]], each))
            for each in container["args"]
        ]
        program = tool(container["command"][0]) if "command" in container else SOFTGRIP
        if "command" in container and "--port" not in arguments:
            arguments += ["--port", self.redis_port]
        return [program, *arguments], os.environ | environment

    def probe(self, name, kind):
        (container,) = self.pods[name]["containers"]
        wanted = container[kind]["httpGet"]
        (port,) = (each["containerPort"] for each in container["ports"] if each["name"] == wanted["port"])
        with (
            contextlib.suppress(OSError),
            urllib.request.urlopen(f"http://{self.ips[name]}:{port}{wanted['path']}"),
        ):
            return True
        return False


@needs("kubectl")
def test_the_manifests_own_commands_make_a_fleet_that_picks_and_trains(
    deploy, postgres, tmp_path, cli, monkeypatch
):
    node = Node(
        list(yaml.safe_load_all(build(deploy, "development"))), tmp_path, postgres.new_database(migrate=False)
    )
    command, environment = node.command("picker")
    assert (
        "softgrip migrate"
        in subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stderr
    )

    def issue(name, *options):
        command = [SOFTGRIP, "robots", "add", name, "--out", f"{name}.json", *options]
        subprocess.run(command, env=node.command("picker")[1], check=True)
        monkeypatch.setenv("SOFTGRIP_BUNDLE", f"{name}.json")

    command, environment = node.command("migrate")
    subprocess.run(command, env=environment, check=True)
    issue("lab", "--role", "trainer")
    issue(
        "robot-7",
        f"--redis=rediss://127.0.0.1:{node.redis_port}",
        f"--relaxation={node.ips['relaxation']}:50054",
    )
    monkeypatch.delenv("SOFTGRIP_BUNDLE")
    with contextlib.ExitStack() as pods:
        for name in ("redis-commands", "redis-jobs", *SERVICES, "worker"):
            command, environment = node.command(name)
            pods.enter_context(running(*command, env=environment))
            wait_for(lambda: accepts(node.redis_port))
        for name in (*SERVICES, "worker"):
            wait_for(
                lambda name=name: node.probe(name, "readinessProbe") and node.probe(name, "livenessProbe")
            )

        monkeypatch.setenv("SOFTGRIP_BUNDLE", "lab.json")
        assert cli.json(
            "hardness", "train", BERRIES, "--name", "farm", "--tuner", f"{node.ips['tuner']}:50056"
        )["active"]
        trust = ssl.create_default_context(cafile=deploy / "k8s/overlays/development/secrets/ca.crt")
        with httpx.Client(verify=trust, trust_env=False) as web:
            models = web.get(
                f"https://{node.ips['console']}:8443/api/v1/models",
                headers={"Authorization": f"Bearer {Bundle.read(Path('lab.json')).settings['token']}"},
                extensions={"sni_hostname": "softgrip"},
            )
        assert "farm" in [model["name"] for model in models.json()["models"]]
        monkeypatch.setenv("SOFTGRIP_BUNDLE", "robot-7.json")
        pods.callback(
            (
                gateway := Daemon(tmp_path / "gateway.log", "gateway", "--gripper", "sim:rg2-ft", "--port", 0)
            ).kill
        )
        gateway.wait()
        photo, _ = save_scene(berry_scene((2,)))
        (pick,) = cli.json(
            "pick", photo, "--mm-per-px", 0.2, "--model", "farm", "--picker", f"{node.ips['picker']}:50051"
        )["picks"]
    assert (pick["outcome"], pick["forecasts"] > 0) == ("picked", True)
    assert pick["models"][1].startswith("hardness/farm@")


@needs("docker-compose")
def test_the_compose_file_is_valid_and_keeps_the_two_redis_apart(deploy):
    make_secrets(deploy / "secrets")
    command = [
        tool("docker-compose"),
        "-f",
        deploy / "compose.yaml",
        "--env-file",
        deploy / "secrets/urls.env",
        "config",
    ]
    settings = yaml.safe_load(subprocess.check_output(command))["services"]["server"]["environment"]
    assert "@redis-commands:" in settings["SOFTGRIP_REDIS_URL"]
    assert "@redis-jobs:" in settings["SOFTGRIP_BROKER_URL"]


def test_alerts_use_metrics_that_exist():
    rules = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"][0]["rules"]
    used = {
        name.removesuffix("_total") for rule in rules for name in re.findall(r"softgrip_\w+", rule["expr"])
    }
    assert len(used) > 4
    assert used <= {metric.name for metric in REGISTRY.collect()}
