"""Repeated checks keep to their times."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.testing import ActivityEnvironment

from perdure.engine.activity import _next_check

FIRST = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("began", "ended", "delay"),
    [(0, 0, 60), (60, 61, 59), (60, 95, 25), (60, 130, 50), (59, 59.5, 60.5), (62, 63, 57), (600, 598, 62)],
)
def test_the_next_check_is_at_the_next_full_interval(monkeypatch, began, ended, delay):
    environment, attempt = ActivityEnvironment(), FIRST + timedelta(seconds=began)
    environment.info = replace(environment.info, scheduled_time=FIRST, current_attempt_scheduled_time=attempt)
    monkeypatch.setattr("time.time", lambda: FIRST.timestamp() + ended)
    assert environment.run(_next_check, 60).next_retry_delay == timedelta(seconds=delay)
