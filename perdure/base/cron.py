"""The times that a cron expression names."""

from __future__ import annotations

from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError


class BadSchedule(ValueError):
    pass


def next_time(cron: object, timezone: object, after: float) -> float:
    """The first that is later than `after`, in seconds since 1970.

    A time of day that a clock change skips comes straight after the change, and one that it repeats comes once.
    """
    try:
        zone = ZoneInfo(str(timezone).strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadSchedule(f"{timezone!r:.100} is not a time zone: write it like 'Europe/Berlin'") from None
    fault = "it must have five fields"
    if isinstance(cron, str) and len(cron.split()) == 5:
        try:
            times = (each.timestamp() for each in CronSim(_by_the_clock(cron), datetime.fromtimestamp(after, zone)))
            return next(each for each in times if each > after)
        except (CronSimError, ValueError) as error:
            fault = str(error).lower()
        except StopIteration:
            fault = "it names no time"
    raise BadSchedule(f"{cron!r:.100} is not a cron expression such as '30 2 * * *': {fault}")


def _by_the_clock(cron: str) -> str:
    """As in cron itself, a `*` at the start of either field would have a clock change skip and double times."""
    minute, hour, *days = cron.split()
    if hour != "*":
        minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
    return " ".join([minute, hour, *days])
