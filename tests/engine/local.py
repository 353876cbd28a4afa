"""Runs one local activity in the test's own process. Temporal is not asked."""

from dataclasses import replace

from temporalio.common import RawValue
from temporalio.testing import ActivityEnvironment

from perdure.durable.converter import CONVERTER
from perdure.engine.activity import Activity


async def run_local(name, binding, task, pulse):
    env = ActivityEnvironment()
    env.info = replace(env.info, activity_type=name, is_local=True)
    env.payload_converter = CONVERTER.payload_converter
    payload = RawValue(env.payload_converter.to_payload(task))
    return await env.run(Activity(binding, pulse, lambda _: None).run, [payload])
