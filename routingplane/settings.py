"""Every setting comes from the environment, and is safe where it is left unset. docs/settings.md lists them."""

import os
from pathlib import Path
from typing import Any

import environ

from routingplane import __version__
from routingplane.access.sign_on.settings import *  # noqa: F403
from routingplane.core import home
from routingplane.core.environment import number
from routingplane.workbench.navigation import NAVIGATION

env = environ.Env()
PACKAGE = Path(__file__).resolve().parent
HOME = Path(env.str("ROUTINGPLANE_HOME", "") or ".routingplane").resolve()
DATABASE_URL = env.str("DATABASE_URL", "")
REDIS_URL = env.str("REDIS_URL", "")
DEBUG = env.bool("DEBUG", False)
DEMO = env.bool("ROUTINGPLANE_DEMO", False)
HTTPS = env.bool("ROUTINGPLANE_HTTPS", False)
RETENTION_DAYS = max(0, number("ROUTINGPLANE_RETENTION_DAYS", int, 90))
JOBS_RUN_INLINE = False
GATEWAY_ANSWER_SECONDS = number("ROUTINGPLANE_GATEWAY_ANSWER_SECONDS", float, 480)
GATEWAY_SILENCE_SECONDS = number("ROUTINGPLANE_GATEWAY_SILENCE_SECONDS", float, 180)
GATEWAY_KEEP_ALIVE_SECONDS = number("ROUTINGPLANE_GATEWAY_KEEP_ALIVE_SECONDS", float, 10)
GATEWAY_GATHER_SECONDS = number("ROUTINGPLANE_GATEWAY_GATHER_SECONDS", float, 0.04, most=0.25)
CLOUD_TOKEN_HOSTS = env.list("ROUTINGPLANE_CLOUD_TOKEN_HOSTS", default=[])
GATEWAY_HOLD_TOKENS = number("ROUTINGPLANE_GATEWAY_HOLD_TOKENS", int, 16_384)
DRAIN_SECONDS = number("ROUTINGPLANE_DRAIN_SECONDS", int, 60)
CLIENT_SECONDS = number("ROUTINGPLANE_CLIENT_SECONDS", int, 20)
BODY_MEMORY_MIB = number("ROUTINGPLANE_BODY_MEMORY_MIB", int, 256)
# Lint that needs more than the policy, and so lives in apps that `rules` cannot import.
POLICY_LINTERS = ["routingplane.workbench.changes.traffic.traffic_findings"]
# The same for warnings about a model that is to be deleted or disabled.
MODEL_WARNINGS = ["routingplane.workbench.model_users.warnings"]

SECRET_KEY = env.str("SECRET_KEY", "") or home.secret(HOME)
SECRET_KEY_FALLBACKS = env.list("SECRET_KEY_FALLBACKS", default=[])
ALLOWED_HOSTS = env.list("ALLOWED_HOSTS", default=["localhost", "127.0.0.1", "[::1]"])
CSRF_TRUSTED_ORIGINS = env.list("CSRF_TRUSTED_ORIGINS", default=[])

DATABASES: dict[str, dict[str, Any]] = {
    "default": env.db_url_config(DATABASE_URL)
    if DATABASE_URL
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "routingplane.sqlite3"}
}
_database = DATABASES["default"]
# Threads are few and fixed, so each keeps its connection.
_database["CONN_MAX_AGE"] = None
if _database["ENGINE"].endswith("sqlite3"):
    home.create(HOME)
    _options = {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": "PRAGMA synchronous=FULL"}
else:
    _options = {"connect_timeout": 3, "application_name": "routingplane"}
_database["OPTIONS"] = _options | _database.get("OPTIONS", {})

CACHES: dict[str, dict[str, Any]] = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}
if REDIS_URL:
    CACHES["shared"] = {
        "BACKEND": "django_redis.cache.RedisCache",
        "LOCATION": REDIS_URL,
        "KEY_PREFIX": "routingplane",
        "OPTIONS": {
            "SERIALIZER": "django_redis.serializers.json.JSONSerializer",
            "SOCKET_CONNECT_TIMEOUT": 1,
            "SOCKET_TIMEOUT": 1,
            "CONNECTION_POOL_KWARGS": {"protocol": 2},
            "IGNORE_EXCEPTIONS": True,
        },
    }

# For alerts by e-mail.
if EMAIL_URL := env.str("EMAIL_URL", ""):
    vars().update(env.email_url_config(EMAIL_URL))
EMAIL_TIMEOUT = 15
DEFAULT_FROM_EMAIL = env.str("EMAIL_FROM", "routingplane@localhost")

INSTALLED_APPS = [
    "routingplane",
    "unfold",
    "unfold.contrib.filters",
    "unfold.contrib.forms",
    # Simple: urls.py finds the admin modules, so that workers and commands need not load them.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "routingplane.core",
    "rules.catalog",
    "rules.learning",
    "rules",
    "trials",
    "trials.judge",
    "billing",
    "billing.alerts",
    "billing.spend",
    "routingplane.access",
    "routingplane.audit",
    "routingplane.pipeline",
    "routingplane.workbench",
]
# For the admin. The API passes through none of them: see asgi.py.
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "routingplane.server.middleware.refuse_nul",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "routingplane.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the package; a checkout has them beside it.
        "DIRS": [PACKAGE / "templates" if (PACKAGE / "templates").is_dir() else PACKAGE.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LOCALE_PATHS = [PACKAGE / "locale"]
FORMAT_MODULE_PATH = "routingplane.locale"
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
WHITENOISE_AUTOREFRESH = DEBUG
# The API's own limits apply before Django sees a body. This is the largest of them.
DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 2**20

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = 0.25
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_VERBOSE = False
AXES_ENABLE_ADMIN = False
AXES_LOCKOUT_TEMPLATE = "access/locked_out.html"

if HTTPS:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    AXES_CLIENT_IP_CALLABLE = "routingplane.server.production.client_address"
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "UNAUTHENTICATED_USER": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "routingplane",
    "DESCRIPTION": "Decides which LLM serves each request, and keeps the books. Amounts are plain decimal strings.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_URLCONF": "routingplane.api.urls",
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None, "deepLinking": True},
    "POSTPROCESSING_HOOKS": ["routingplane.server.openapi.add_gateway", "routingplane.api.schema.add_components"],
}
UNFOLD = {
    "DASHBOARD_CALLBACK": "routingplane.workbench.dashboard.home.fill",
    "SITE_TITLE": "routingplane",
    "SITE_HEADER": "routingplane",
    "SITE_SUBHEADER": __version__,
    "SITE_SYMBOL": "alt_route",
    "SITE_URL": None,
    "SHOW_LANGUAGES": True,
    "STYLES": [f"{STATIC_URL}routingplane/admin.css"],
    "SIDEBAR": {"navigation": NAVIGATION},
}

_log_format = env.str("LOG_FORMAT", "").lower() or ("text" if os.isatty(2) else "json")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "routingplane.core.logs.Json"}, "text": {"()": "routingplane.core.logs.Text"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _log_format}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        # A rejection or a bad request is the caller's business, and would flood the log.
        "django.request": {"level": "ERROR"},
        # While Redis is away it would log a traceback for every tick. The worker says so once.
        "celery.beat": {"level": "CRITICAL"},
        **{name: {"level": env.str("LOG_LEVEL", "WARNING")} for name in ("routingplane", "rules", "trials", "billing")},
    },
}
