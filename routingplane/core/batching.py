"""Lets requests that arrive together share their round trips, while each is still written as plain code.

A round trip to Redis costs more than a decision does, and a commit more than a request. So `run_together` runs each
call in a greenlet until it reaches a `Batched` function, and then makes one round trip for all that are waiting there.
Anywhere else, and inside a transaction, a `Batched` function is an ordinary call. Never call one while holding a
thread's lock: the greenlet that runs next is in the same thread.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from django.db import connections
from greenlet import getcurrent, greenlet

A = TypeVar("A")
R = TypeVar("R")
Call = tuple[Callable[..., Any], tuple[Any, ...]]

_IDLE: Call = (object, ())
_thread = threading.local()


class Batched(Generic[A, R]):
    """`for_all` answers a list of arguments in order. An exception among its answers is raised in that caller alone.

    Lower `cost` goes first, so that requests which need only a quick round trip do not wait for a slow one.
    """

    def __init__(self, for_all: Callable[[list[A]], Sequence[R | Exception]], cost: int) -> None:
        self._for_all, self.cost = for_all, cost

    def __call__(self, argument: A) -> R:
        current = getcurrent()
        if type(current) is _Runner and not current.connection.in_atomic_block:
            outcome = current.parent.switch((self, argument))
        else:
            (outcome,) = self.answer([argument])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def answer(self, arguments: list[A]) -> Sequence[R | Exception]:
        try:
            return self._for_all(arguments)
        except Exception as error:
            return [error] * len(arguments)


class _Runner(greenlet):
    """Runs one call after another: a new greenlet for each would cost a stack of its own."""

    def run(self, call: Call) -> None:
        self.connection = connections["default"]
        while True:
            # In a list, so that an idle runner keeps neither the request nor its answer alive.
            outcome, call = [attempt(call)], _IDLE
            call = self.parent.switch((None, outcome.pop()))


def attempt(call: Call) -> Any:
    """The call's result, or the exception that it raised."""
    try:
        return call[0](*call[1])
    except Exception as error:
        return error


def run_together(calls: Sequence[Call], deliver: Callable[[list[tuple[int, Any]]], None]) -> None:
    """`deliver` gets the positions and outcomes of the calls, a few at a time, as they finish."""
    runners: list[_Runner] = _thread.__dict__.setdefault("runners", [])
    runners.extend(_Runner() for _ in range(len(calls) - len(runners)))
    waiting: dict[Batched[Any, Any], dict[int, Any]] = {}
    ready: list[tuple[int, Any]] = list(enumerate(calls))
    while True:
        finished = []
        for position, value in ready:
            needed, value = runners[position].switch(value)
            if needed is None:
                finished.append((position, value))
            else:
                waiting.setdefault(needed, {})[position] = value
        if finished:
            deliver(finished)
        if not waiting:
            return
        needed = min(waiting, key=lambda each: each.cost)
        arguments = waiting.pop(needed)
        ready = list(zip(arguments, needed.answer(list(arguments.values())), strict=True))
