"""Two helpers for asyncio's futures."""

from __future__ import annotations

import asyncio
from typing import Any


async def first_of(*futures: asyncio.Future[Any], timeout: float | None = None) -> None:
    await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)


def settle(future: asyncio.Future[Any], result: object = None) -> None:
    """The first result stands."""
    if not future.done():
        future.set_result(result)
