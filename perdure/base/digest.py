"""A short fingerprint of plain data. Stored marks hold these, so the method must never change."""

from __future__ import annotations

import hashlib

import orjson


def digest(value: object, length: int = 8) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:length]
