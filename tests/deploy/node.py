"""Plays the kubelet: each pod gets a loopback address, and its manifest's command and environment."""

import base64
import contextlib
import os
import re
import urllib.request
from pathlib import Path

from tests.deploy.images import Container
from tests.support import SOFTGRIP, free_port, tool


class Node:
    """Runs softgrip's pods from `images`, or without them from the checkout. Redis is the machine's."""

    def __init__(self, manifests, root, database_url, images=None):
        self.root, self.database_url, self.images, self.containers = root, database_url, images, {}
        self.named = {
            each["metadata"]["name"]: each for each in manifests if each["kind"] in ("ConfigMap", "Secret")
        }
        self.pods = {
            each["metadata"]["name"]: each["spec"]["template"]["spec"]
            for each in manifests
            if each["kind"] in ("Deployment", "Job")
        }
        self.ips = {name: f"127.0.{os.getpid() % 250 + 1}.{n}" for n, name in enumerate(self.pods, start=2)}
        self.ips["redis-commands"] = "127.0.0.1"  # the one address that its certificate names
        self.redis_port = free_port()

    def command(self, name, *instead):
        """With `instead`, it is what `kubectl exec` would run."""
        (container,), volumes = self.pods[name]["containers"], self._volumes(name)
        in_image = self.images and "command" not in container

        def local(text):
            """Stands in for the cluster's DNS and, outside an image, for the mounts."""
            if not in_image and (mount := next(filter(text.startswith, volumes), None)):
                return f"{volumes[mount]}{text.removeprefix(mount)}"
            text = re.sub(r"^postgresql://.*", self.database_url, text)
            text = re.sub(r"(^|:)6379$", rf"\g<1>{self.redis_port}", text)
            return re.sub(r"(?<=[/@])([a-z-]+)(?=:\d+$)", lambda host: self.ips[host[1]], text)

        environment = {key: local(value) for key, value in self._environment(name).items()}
        arguments = list(instead) or [
            local(re.sub(r"\$\((\w+)\)", lambda m: environment[m[1]], each)) for each in container["args"]
        ]
        if in_image:
            if name not in self.containers:
                self.containers[name] = Container(self.images, container["image"], volumes)
            return self.containers[name].command(*arguments, environment=environment), os.environ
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

    def _data(self, name):
        each = self.named.get(name, {"kind": "", "data": {}})
        decode = (lambda text: base64.b64decode(text).decode()) if each["kind"] == "Secret" else str
        return {key: decode(value) for key, value in each["data"].items()}

    def _environment(self, name):
        (container,), environment = self.pods[name]["containers"], {}
        for source in container.get("envFrom", []):
            environment |= self._data(next(iter(source.values()))["name"])
        for each in container["env"]:
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            environment[each["name"]] = (
                self._data(secret["name"])[secret["key"]] if secret else each.get("value", self.ips[name])
            )
        return environment

    def _volumes(self, name):
        """The folder behind each mount. Pods share only what is claimed."""
        pod, folders = self.pods[name], {}
        for volume in pod.get("volumes", []):
            folder = Path(self.root, "claims" if "persistentVolumeClaim" in volume else name, volume["name"])
            if not folder.exists():
                folder.mkdir(parents=True)
                for file, text in self._data(volume.get("secret", {}).get("secretName")).items():
                    (folder / file).write_text(text)
                    (folder / file).chmod(volume["secret"]["defaultMode"])
                if self.images:
                    folder.chmod(0o2775)
                    for path in (folder, *folder.iterdir()):
                        os.chown(path, 0, pod["securityContext"]["fsGroup"])
            folders[volume["name"]] = folder
        return {
            each["mountPath"]: folders[each["name"]] for each in pod["containers"][0].get("volumeMounts", [])
        }
