import os
import tempfile

_home = tempfile.TemporaryDirectory(prefix="routingplane-tests-")
os.environ["ROUTINGPLANE_HOME"] = _home.name

from routingplane.settings import *  # noqa: E402, F403

# In-process tests run the embedded path, on SQLite or on DATABASE_URL. Deployments cover Redis.
REDIS_URL = ""
JOBS_RUN_INLINE = True
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
AXES_ENABLED = False
# Otherwise each test client would first list every static file.
WHITENOISE_AUTOREFRESH = True
# The sidebar takes as long to draw as the rest of a page. Deployments have it, and so has the `sidebar` fixture.
UNFOLD = UNFOLD | {"SIDEBAR": {"navigation": [{"items": []}]}}  # noqa: F405
