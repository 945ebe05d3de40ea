"""Both images, built by buildah on a Debian base from this machine's own apt and pip sources."""

import ast
import json
import platform
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

_PIP_SETTINGS = ("index-url", "extra-index-url", "find-links", "trusted-host", "proxy", "cert")


def output(*command):
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def pip_volumes(folder):
    """Lends a build this machine's pip settings and the files that they name. No image keeps them."""
    listed = (
        line.split("=", 1) for line in output(sys.executable, "-m", "pip", "config", "list").splitlines()
    )
    env_last = sorted(listed, key=lambda pair: pair[0].startswith(":env:"))
    found = {key.partition(".")[2]: ast.literal_eval(value).split() for key, value in env_last}
    settings = {name: found[name] for name in _PIP_SETTINGS if name in found}
    lines = (f"{name} = {' '.join(values)}\n" for name, values in settings.items())
    (folder / "pip.conf").write_text("[global]\n" + "".join(lines))
    volumes = {Path("/etc/pip.conf"): folder / "pip.conf"}
    for name, values in settings.items():
        for path in (Path(value.removeprefix("file://")) for value in values):
            if path.is_absolute() and path.exists():
                lent = path.parent if name.endswith("index-url") else path  # its links may point beside it
                volumes[lent] = lent
    return [f"--volume={source}:{target}:ro" for target, source in volumes.items()]


class Images:
    """They are kept in `folder`, apart from the machine's own."""

    def __init__(self, folder):
        self.folder = folder
        self.program = ["buildah", f"--root={folder}/storage", f"--runroot={folder}/run"]

    def buildah(self, *arguments):
        return output(*self.program, *arguments)

    def bootstrap(self, name, packages, release=None):
        """A Debian image, by default of this machine's release."""
        own, archive = platform.freedesktop_os_release()["VERSION_CODENAME"], self.folder / f"{name}.tar"
        mirrors = output(
            "apt-get", "indextargets", "--format=$(REPO_URI)", "Origin: Debian", f"Release: {own}"
        )
        options = "--quiet", "--variant=essential", f"--include={packages}"
        output("mmdebstrap", *options, release or own, archive, mirrors.split()[0])
        self.buildah("add", "--quiet", empty := self.buildah("from", "scratch"), archive, "/")
        self.buildah("commit", "--quiet", "--rm", empty, name)
        archive.unlink()

    def build(self):
        self.bootstrap("base", "python3-venv,libstdc++6,passwd,ca-certificates")
        options = ["--isolation=chroot", "--pull-never", "--layers", "--build-arg=BASE=localhost/base"]
        options += pip_volumes(self.folder)
        for target in ("serve", "train"):
            self.buildah("build", *options, f"--target={target}", f"--tag=softgrip-{target}:dev", ROOT)

    def close(self):
        self.buildah("rm", "--all")
        self.buildah("rmi", "--all", "--force")


class Container:
    """Its processes run as the image's user, on this machine's network."""

    def __init__(self, images, image, volumes=()):
        self.images, self.volumes = images, dict(volumes)
        self.name = images.buildah("from", "--pull-never", image)
        self.config = json.loads(images.buildah("inspect", self.name))["OCIv1"]["config"]
        self.root = Path(images.buildah("mount", self.name))

    def command(self, *arguments, environment=(), entrypoint=None):
        options = ["--isolation=chroot", "--cap-drop=ALL"]
        options += [f"--volume={source}:{target}" for target, source in self.volumes.items()]
        options += [f"--env={name}={value}" for name, value in dict(environment).items()]
        program = [entrypoint] if entrypoint else self.config["Entrypoint"]  # which buildah leaves to us
        return [*self.images.program, "run", *options, self.name, "--", *program, *map(str, arguments)]

    def written(self):
        """What its user has written outside its volumes."""
        found = output("find", self.root, "-xdev", "-uid", self.config["User"], "-printf", "/%P\n")
        return set(found.splitlines()) - {"/var/lib/softgrip"}
