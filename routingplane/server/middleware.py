"""PostgreSQL cannot even look for text with a NUL, so an address that has one reaches no admin page."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest

Respond = Callable[[HttpRequest], HttpResponse]


def refuse_nul(respond: Respond) -> Respond:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path.startswith("/admin/") and (
            "\0" in request.path or "%00" in request.META.get("QUERY_STRING", "")
        ):
            return HttpResponseBadRequest("An address may not contain a NUL character.", content_type="text/plain")
        return respond(request)

    return middleware
