from routingplane.client.shapes import Decision


class RoutingplaneError(Exception):
    """`status` is the HTTP status, or None where no answer came."""

    def __init__(
        self, message: str, *, status: int | None = None, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param


class NotRunnable(RoutingplaneError):
    """The decision was rejected, or has already ended."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(f"Decision {decision.id} is {decision.status}: {decision.why}", code=decision.code)
        self.decision = decision


class StillPaused(NotRunnable):
    """A budget or the wallet had no room within the time allowed."""
