"""Which refusals of a creation end when the object of the same name has gone."""

from __future__ import annotations

import re

from perdure.objects.errors import ApiError

_QUOTA = re.compile(r"exceeded quota: .*, requested: (\S+), used: (\S+), limited: (\S+)")
_COUNT = re.compile(r"count/.+|pods|services.*|configmaps|secrets|replicationcontrollers|.*persistentvolumeclaims")


def due_to_namesake(error: ApiError) -> bool:
    """The server looks for a namesake after validation and admission, so "already exists" means that those passed."""
    if error.status == 403 and (quota := _QUOTA.search(error.message)):
        used, limited = (dict(each.split("=") for each in text.split(",")) for text in quota.groups()[1:])
        return all(_has_room(name, used[name], most) for name, most in limited.items())
    return error.status == 409 or (error.status == 422 and "already allocated" in error.message)


def _has_room(name: str, used: str, most: str) -> bool:
    """Only of a count is it known that the namesake gives back as much as its successor takes."""
    if not _COUNT.fullmatch(name):
        return False
    return used == most != "0" or (used.isdecimal() and most.isdecimal() and 0 < int(used) <= int(most))
