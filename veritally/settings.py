"""Django settings. Everything an operator may change comes from the environment: see docs/operations.md."""

import logging
import os
import re
import warnings
from datetime import timedelta
from pathlib import Path
from typing import Any

import dj_database_url

from veritally import home


def _listed(name: str) -> list[str]:
    return [part.strip() for part in os.environ.get(name, "").split(",") if part.strip()]


def _address(name: str, text: str) -> str:
    if text and not re.fullmatch(r"https?://[^\s/?#;]+(/[^\s?#;]*)?", text):
        raise ValueError(f"An address in {name} must start with http:// or https:// and have no query.")
    return text.rstrip("/")


def _addresses(name: str) -> list[str]:
    return list(dict.fromkeys(_address(name, text) for text in _listed(name)))


def _switch(name: str) -> bool:
    text = os.environ.get(name, "").strip().lower()
    if text not in ("on", "1", "true", "yes", "off", "0", "false", "no", ""):
        raise ValueError(f"{name} is on or off.")
    return text in ("on", "1", "true", "yes")


def _count(name: str, unit: str, default: int, digits: int = 6) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not re.fullmatch("[1-9][0-9]*", text) or len(text) > digits:
        raise ValueError(f"{name} is a whole number of {unit}, from 1 to {'9' * digits}.")
    return int(text)


def _choice(name: str, default: str, *others: str) -> str:
    text = os.environ.get(name, "").strip().lower() or default
    if text not in (default, *others):
        raise ValueError(f"{name} is one of {', '.join((default, *others))}.")
    return text


def _issuer() -> str:
    issuer = _address("VERITALLY_OIDC_ISSUER", os.environ.get("VERITALLY_OIDC_ISSUER", "").strip())
    if issuer and not re.match(r"https://|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?(/|$)", issuer):
        raise ValueError("VERITALLY_OIDC_ISSUER must start with https://, unless it is on this machine.")
    return issuer.removesuffix("/.well-known/openid-configuration")


PACKAGE = Path(__file__).parent
DATA_FOLDER = home.data_folder()
LOCK_WAIT_SECONDS = _count("VERITALLY_LOCK_WAIT_SECONDS", "seconds", 600)
REQUESTS_PER_MINUTE = _count("VERITALLY_REQUESTS_PER_MINUTE", "requests", 12_000, digits=12)
PULL_ADDRESSES = {
    "openai": os.environ.get("VERITALLY_OPENAI_URL") or "https://api.openai.com",
    "anthropic": os.environ.get("VERITALLY_ANTHROPIC_URL") or "https://api.anthropic.com",
}

ANCHORING = _switch("VERITALLY_ANCHORING")
ANCHOR_MINUTES = _count("VERITALLY_ANCHOR_MINUTES", "minutes", 60)
CALENDARS = _addresses("VERITALLY_CALENDARS") or [
    "https://a.pool.opentimestamps.org",
    "https://b.pool.opentimestamps.org",
    "https://a.pool.eternitywall.com",
    "https://ots.btc.catallaxy.com",
]
# An operator who names their own calendars has not agreed to the public ones.
UPGRADE_CALENDARS = (
    _addresses("VERITALLY_UPGRADE_CALENDARS")
    or _addresses("VERITALLY_CALENDARS")
    or [f"https://*.calendar.{host}" for host in ("opentimestamps.org", "eternitywall.com", "catallaxy.com")]
)
ESPLORA_URLS = _addresses("VERITALLY_ESPLORA_URLS")
BITCOIN_NODE_URL = _address("VERITALLY_BITCOIN_NODE_URL", os.environ.get("VERITALLY_BITCOIN_NODE_URL", "").strip())

PUBLIC_URL = _address("VERITALLY_PUBLIC_URL", os.environ.get("VERITALLY_PUBLIC_URL", "").strip())
EMAIL_URL = os.environ.get("VERITALLY_EMAIL_URL", "").strip()
DEFAULT_FROM_EMAIL = os.environ.get("VERITALLY_EMAIL_FROM", "").strip()
ALERT_HOSTS = [host.lower() for host in _listed("VERITALLY_ALERT_HOSTS")]

OIDC_ISSUER = _issuer()
OIDC_CLIENT_ID = os.environ.get("VERITALLY_OIDC_CLIENT_ID", "").strip()
OIDC_CLIENT_SECRET = os.environ.get("VERITALLY_OIDC_CLIENT_SECRET", "").strip()
OIDC_GROUPS_CLAIM = os.environ.get("VERITALLY_OIDC_GROUPS_CLAIM", "").strip() or "groups"
OIDC_SCOPES = " ".join(
    dict.fromkeys(["openid", "email", *os.environ.get("VERITALLY_OIDC_SCOPES", "").replace(",", " ").split()])
)
SSO_REQUIRED = _switch("VERITALLY_SSO_REQUIRED")
_provider = (OIDC_ISSUER, OIDC_CLIENT_ID, OIDC_CLIENT_SECRET)
if (SSO_REQUIRED or any(_provider)) and not all(_provider):
    raise ValueError(
        "Single sign-on needs VERITALLY_OIDC_ISSUER, VERITALLY_OIDC_CLIENT_ID and VERITALLY_OIDC_CLIENT_SECRET."
    )
IDLE_MINUTES = _count("VERITALLY_IDLE_MINUTES", "minutes", 60)

DEBUG = False
SECRET_KEY = os.environ.get("VERITALLY_SECRET_KEY") or home.secret_key(DATA_FOLDER)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *_listed("VERITALLY_ALLOWED_HOSTS")]
CSRF_TRUSTED_ORIGINS = [f"https://{host}" for host in _listed("VERITALLY_ALLOWED_HOSTS") if host != "*"]
TRUSTED_PROXIES = _listed("VERITALLY_TRUSTED_PROXIES") or ["127.0.0.1", "::1"]
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _switch("VERITALLY_HTTPS")
SECURE_HSTS_SECONDS = 365 * 86400 if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = True
SECURE_REDIRECT_EXEMPT = ["^healthz$"]

_database: dict[str, Any]
if os.environ.get("DATABASE_URL"):
    _database = dict(dj_database_url.parse(os.environ["DATABASE_URL"]))
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_FOLDER / "veritally.sqlite3"}
if _database["ENGINE"].endswith("sqlite3"):
    home.private_file(Path(_database["NAME"]))
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": LOCK_WAIT_SECONDS,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-65536;"
        "PRAGMA journal_size_limit=67108864; PRAGMA wal_autocheckpoint=10000",
    }
else:
    _database["OPTIONS"] = {"connect_timeout": 10, **_database.get("OPTIONS", {})}
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "veritally.admin.apps.SiteConfig",
    "veritally.membership",  # Before auth, one of whose commands it replaces.
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "veritally.tenants",
    "veritally.chains",
    "veritally.blocks",
    "veritally.decisions",
    "veritally.policies",
    "veritally.pricing",
    "veritally.anchors",
    "ledger",
    "adjustments",
    "veritally.gate",
    "veritally.ingest",
    "veritally.pulls",
    "veritally.allocations",
    "veritally.contracts",
    "veritally.audit",
    "veritally.closing",
    "veritally.analysis",
    "veritally.alerts",
    "veritally.web",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "veritally.server.logs.LogRequests",
    "veritally.web.headers.SecurityHeaders",
    "veritally.server.concurrency.LimitConcurrency",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "veritally.membership.sessions.ConfineSession",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "veritally.urls"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the package; a checkout keeps them beside it.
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
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2000
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
# Static files are small, so it does no harm that ASGI reads each whole.
warnings.filterwarnings("ignore", message="StreamingHttpResponse must consume synchronous iterators")

AUTH_USER_MODEL = "tenants.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_PARAMETERS = ["username"]
AXES_USERNAME_FORM_FIELD = "username"
AXES_USERNAME_CALLABLE = "veritally.web.views.signing_in.attempted_email"
AXES_LOCKOUT_CALLABLE = "veritally.web.views.signing_in.locked_out"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_VERBOSE = False
SILENCED_SYSTEM_CHECKS = [
    "axes.W006",  # The sign-in page limits each address itself, more loosely, as a whole office may share one.
    "security.W021",  # Joining browsers' HSTS preload list is hard to undo, and is for the domain's owner to decide.
]
CSRF_FAILURE_VIEW = "veritally.web.failures.stale_form"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "sign-in"

TIME_ZONE = "UTC"
USE_I18N = False

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["veritally.api.wire.ExactJsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["veritally.api.wire.ExactJsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "veritally.api.wire.AlwaysJson",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "veritally.api.errors.exception_response",
    "NUM_PROXIES": 0,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Veritally",
    "DESCRIPTION": "A double-entry subledger for AI spend. Money is a decimal string, except in chain rows.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/v1",
    "SERVE_INCLUDE_SCHEMA": False,
}

CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL", "")
CELERY_BEAT_SCHEDULE = {
    "sweep rounding": {"task": "veritally.tasks.sweep_rounding", "schedule": 3600},
    "resume uploads": {"task": "veritally.tasks.resume_uploads", "schedule": 5, "options": {"expires": 60}},
    "start pulls": {"task": "veritally.tasks.start_pulls", "schedule": 60},
    "check chains": {"task": "veritally.tasks.check_chains", "schedule": 60},
    "check alerts": {"task": "veritally.tasks.check_alerts", "schedule": 300, "options": {"expires": 300}},
    "send alerts": {"task": "veritally.tasks.send_alerts", "schedule": 30, "options": {"expires": 60}},
    "anchor chains": {"task": "veritally.tasks.anchor_chains", "schedule": ANCHOR_MINUTES * 60},
}
CELERY_WORKER_PREFETCH_MULTIPLIER = 1  # Or a task could wait behind a long import while another worker is idle.
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BEAT_SCHEDULE_FILENAME = str(DATA_FOLDER / "beat-schedule")

logging.captureWarnings(True)
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"()": "veritally.server.logs.TextFormatter"},
        "json": {"()": "veritally.server.logs.JsonFormatter"},
    },
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": _choice("VERITALLY_LOG_FORMAT", "text", "json")}
    },
    "root": {"handlers": ["stderr"], "level": _choice("VERITALLY_LOG_LEVEL", "warning", "info", "error").upper()},
    # A refused request is the caller's news, and its path may hold a one-time link.
    "loggers": {name: {"level": "ERROR"} for name in ("django.request", "django.security.csrf", "axes", "urllib3")},
}
