"""The way to the provider and back. Whatever goes wrong ends on the sign-in page, with the reason."""

import logging
from datetime import timedelta
from typing import Any

import jwt
import msgspec
import requests
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.utils.translation import gettext as _
from django.views.generic import View
from mozilla_django_oidc.views import OIDCAuthenticationCallbackView, OIDCAuthenticationRequestView

from routingplane.access.sign_on.discovery import discover
from routingplane.core.errors import Refusal

log = logging.getLogger(__name__)


def _failed(request: HttpRequest, reason: str) -> HttpResponse:
    messages.error(request, _("Single sign-on failed. %(reason)s") % {"reason": reason})
    return redirect(settings.LOGIN_URL)


class _ShowsFailures(View):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().dispatch(request, *args, **kwargs)
        except Refusal as refusal:
            reason, cause = refusal.translated(_), refusal.message
        except (requests.RequestException, msgspec.DecodeError) as error:
            reason, cause = _("The provider did not answer as it should. The server's log says more."), str(error)
        except (SuspiciousOperation, jwt.PyJWTError) as error:
            reason, cause = _("The provider's answer is out of date or could not be verified. Try again."), str(error)
        log.warning("Single sign-on failed: %s", cause[:500])
        return _failed(request, reason)


class Start(_ShowsFailures, OIDCAuthenticationRequestView):
    def get(self, request: HttpRequest) -> HttpResponse:
        self.OIDC_OP_AUTH_ENDPOINT = discover(settings.OIDC_ISSUER).authorization_endpoint
        return super().get(request)


class Callback(_ShowsFailures, OIDCAuthenticationCallbackView):
    def login_success(self) -> HttpResponse:
        response = super().login_success()
        # Roles are read at sign-in, so this is how long someone keeps a role that the provider has taken away.
        self.request.session.set_expiry(timedelta(hours=settings.OIDC_SESSION_HOURS))
        return response

    def login_failure(self) -> HttpResponse:
        # Only a standard code is shown, since anyone can put text into this address.
        code = self.request.GET.get("error", "")
        if code.isidentifier() and len(code) <= 40:
            return _failed(self.request, _("The provider answered %(code)s.") % {"code": code})
        return _failed(self.request, _("The attempt was not finished, or took too long. Try again."))


urlpatterns = [
    path("start/", Start.as_view(), name="oidc_authentication_init"),
    path("callback/", Callback.as_view(), name="oidc_authentication_callback"),
]
