"""Enters a controller's `lifespan`, whose value its steps share."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from perdure.base.errors import UsageError
from perdure.base.redaction import redact
from perdure.engine.binding import Binding

log = logging.getLogger(__name__)

_LEAVE_SECONDS = 10


@asynccontextmanager
async def living(binding: Binding) -> AsyncIterator[None]:
    """It is left in the ordinary way however the block ends, so that code after a bare `yield` runs too."""
    controller, stack = binding.controller, AsyncExitStack()
    try:
        lifespan = controller.lifespan
        binding.shared = [await stack.enter_async_context(lifespan(binding.settings)) if lifespan else None]
    except Exception as error:
        cause = redact(" ".join(f"{type(error).__name__}: {error}".split()))
        raise UsageError(f"the lifespan of controller {controller.name} has failed: {cause}") from None
    try:
        yield
    finally:
        try:
            async with asyncio.timeout(_LEAVE_SECONDS):
                await stack.aclose()
        except Exception as error:
            log.warning("the lifespan of controller %s has not ended well: %r", controller.name, error)
