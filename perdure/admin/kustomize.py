"""Builds a kustomization with the user's own kubectl or kustomize."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from perdure.base.errors import UsageError
from perdure.base.text import clip

FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PROGRAMS = (("kubectl", "kustomize"), ("kustomize", "build"))
_SECONDS = 120  # it may fetch remote bases


def build(folder: str) -> bytes:
    if not any(Path(folder, name).is_file() for name in FILES):
        raise UsageError(f"-k: {folder} is not a folder with a kustomization.yaml")
    command = next((each for each in _PROGRAMS if shutil.which(each[0])), None)
    if command is None:
        raise UsageError("-k needs kubectl or kustomize, and neither is on the PATH")
    what = f"`{' '.join(command)}` of {folder}"
    try:
        # An absolute path cannot be taken for a flag or a repository's address.
        done = subprocess.run(
            [*command, Path(folder).absolute()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise UsageError(f"{what} did not end in {_SECONDS} s") from None
    except OSError as error:
        raise UsageError(f"{what} cannot be started: {error.strerror}") from None
    if done.returncode:
        said = [line for line in done.stderr.decode(errors="replace").splitlines() if not line.startswith("# Warning")]
        raise UsageError(f"{what} failed: {clip(' '.join(said), 2000) or f'exit code {done.returncode}'}")
    return done.stdout
