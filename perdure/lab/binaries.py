"""Finds the servers' executables, and fetches them on first use."""

from __future__ import annotations

import asyncio
import hashlib
import os
import platform
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from perdure.lab.errors import LabError, require

NAMES = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "temporal")
# The servers' flags are chosen for these releases. A change here gives a new folder in the cache.
PACKAGES = ("etcd >=3.4.16,<3.7", "kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "temporalio-cli 1.7.*")

_BY_HAND = (
    "Install etcd 3.4 or later, kube-apiserver, kube-controller-manager and kubectl 1.34, and the temporal CLI 1.7 "
    "into one folder, and set PERDURE_LAB_BIN to it."
)


class _Bundle(NamedTuple):
    """What is fetched into one folder of the cache."""

    stem: str
    title: str
    packages: tuple[str, ...]
    names: tuple[str, ...]
    by_hand: str


_SERVERS = _Bundle("lab", "the lab's servers", PACKAGES, NAMES, _BY_HAND)


def folder() -> Path:
    """The folder that holds all of `NAMES`: PERDURE_LAB_BIN, or else the user's cache, filled if need be."""
    if os.name != "posix" or sys.platform == "cygwin":
        raise LabError("the lab needs Linux or macOS. On Windows, install WSL 2 and run it there.")
    if given := os.environ.get("PERDURE_LAB_BIN"):
        path = Path(given).expanduser().absolute()
        if missing := _missing(path):
            raise LabError(f"PERDURE_LAB_BIN is {path}, which lacks {', '.join(missing)}. {_BY_HAND}")
        return path
    return _cached(_SERVERS)


def program(package: str, name: str) -> Path:
    """An executable from conda-forge, fetched on first use: `program("postgresql 18.*", "postgres")`."""
    return _cached(_Bundle(name, name, (package,), (name,), "Leave out the tests that need it.")) / name


def _cached(bundle: _Bundle) -> Path:
    prefix = _prefix(bundle)
    if _missing(prefix / "bin", bundle.names):
        require("rattler")
        try:
            _fetch_once(bundle, prefix)
        except OSError as error:
            raise LabError(f"cannot keep {bundle.title} in {prefix.parent} (see XDG_CACHE_HOME): {error}") from error
    return prefix / "bin"


def _missing(path: Path, names: tuple[str, ...] = NAMES) -> list[str]:
    return [name for name in names if not shutil.which(path / name)]


def _platform() -> str:
    return f"{platform.system()}-{platform.machine()}".lower()


def _prefix(bundle: _Bundle) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not cache.is_absolute():
        cache = Path.home() / ".cache"
    versions = hashlib.sha256(repr(bundle.packages).encode()).hexdigest()[:8]
    return cache / "perdure" / f"{bundle.stem}-{_platform()}-{versions}"


def _fetch_once(bundle: _Bundle, prefix: Path) -> None:
    """One process fetches while others wait. `prefix` appears by a rename, so it is whole or absent."""
    import fcntl  # Absent on Windows, which must get as far as the advice in `folder`.

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_name("fetch.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            console.print("Waiting for another process that is fetching from conda-forge")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not _missing(prefix / "bin", bundle.names):
            return
        scratch = prefix.with_name("fetching")
        staged = scratch / "prefix"
        shutil.rmtree(staged, ignore_errors=True)  # An interrupted fetch's finished downloads are used again.
        console.print(f"Fetching {bundle.title} from conda-forge into {prefix} (first use only)")
        _download(bundle, staged, prefix, scratch / "downloads", console)
        if missing := _missing(staged / "bin", bundle.names):
            raise LabError(f"conda-forge's packages for {_platform()} lack {', '.join(missing)}. {bundle.by_hand}")
        for path in (staged / "bin").iterdir():
            if bundle is _SERVERS and path.name not in NAMES:  # a program may call its siblings
                path.unlink()
        shutil.rmtree(prefix, ignore_errors=True)
        staged.rename(prefix)
        shutil.rmtree(scratch, ignore_errors=True)


def _download(bundle: _Bundle, prefix: Path, final: Path, cache: Path, console: Console) -> None:
    from rattler.exceptions import SolverError

    from perdure.lab.conda import install

    try:
        asyncio.run(install(bundle.packages, prefix, final, cache, console))
    except SolverError as error:
        lacking = f"conda-forge does not have {bundle.title} for {_platform()}"
        raise LabError(f"{lacking}. {bundle.by_hand}\n{error}") from error
    except Exception as error:  # rattler's errors share no base class.
        advice = f"Try again, or do without: {bundle.by_hand}"
        raise LabError(f"could not fetch {bundle.title}: {error}\n{advice}") from error
