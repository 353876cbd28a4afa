"""Writes new tokens into a kubeconfig that kubectl and other processes use too."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import json
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from perdure.base import yaml_text
from perdure.kube.kubeconfig import User, parse

_PAUSE = 0.05
_LOCK_TRIES = 40


@contextlib.asynccontextmanager
async def turn(file: Path) -> AsyncIterator[None]:
    """Keeps two of Perdure's processes from spending one token. The folder is locked, since the file is replaced."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):  # not every file system has locks
                stack.callback(os.close, folder := os.open(file.resolve().parent, os.O_RDONLY))
                while True:
                    try:
                        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    except BlockingIOError:
                        await asyncio.sleep(_PAUSE)
        yield


async def save_tokens(user: User, tokens: Mapping[str, str]) -> None:
    async with _kubectls_lock(user.file):
        _write(user.file.resolve(), _edited(user.file.read_bytes(), user.name, tokens))


@contextlib.asynccontextmanager
async def _kubectls_lock(file: Path) -> AsyncIterator[None]:
    """kubectl holds it for a moment. One that stays was left by a crash, and must not cost the user the tokens."""
    lock = file.with_name(f"{file.name}.lock")
    with contextlib.ExitStack() as stack:
        for _ in range(_LOCK_TRIES):
            try:
                lock.touch(0o600, exist_ok=False)
                stack.callback(lock.unlink, missing_ok=True)
                break
            except FileExistsError:
                await asyncio.sleep(_PAUSE)
            except OSError:
                break
        yield


def _edited(content: bytes, user: str, tokens: Mapping[str, str]) -> bytes:
    """Comments and layout stay, if the old tokens can be replaced where they stand."""
    wanted, encoding = parse(content), json.detect_encoding(content)
    text = content.decode(encoding)
    try:
        entry = next(each for each in wanted["users"] if str(each.get("name")) == user)
        settings = entry["user"]["auth-provider"]["config"]
    except (StopIteration, LookupError, TypeError):
        raise ValueError("it has been removed from the file") from None
    for name, token in tokens.items():
        if old := settings.get(name):
            text = text.replace(str(old), token)
        settings[name] = token
    with contextlib.suppress(ValueError):
        if parse(text.encode()) == wanted:
            return text.encode(encoding)
    return (json.dumps(wanted, indent=2) if text.lstrip().startswith("{") else yaml_text.for_programs(wanted)).encode()


def _write(file: Path, content: bytes) -> None:
    try:
        _replace(file, content)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
            raise
        file.write_bytes(content)  # it is mounted by itself, or its folder is not ours


def _replace(file: Path, content: bytes) -> None:
    """A reader never sees half of it, and a full disk leaves the old one."""
    handle, name = tempfile.mkstemp(prefix=f".{file.name}.", dir=file.parent)
    try:
        with open(handle, "wb") as new:
            new.write(content)
            new.flush()
            os.fsync(handle)
        shutil.copymode(file, name)
        if sys.platform != "win32":
            os.chown(name, file.stat().st_uid, file.stat().st_gid)
        os.replace(name, file)
    finally:
        Path(name).unlink(missing_ok=True)
