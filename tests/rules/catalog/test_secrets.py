import pytest
from django import forms

from rules.catalog import secrets
from rules.catalog.models import Provider

KEY = "sk-typed-0123456789"


@pytest.fixture
def acme(set_policy, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "from-the-environment\n")
    set_policy(providers=[{"id": "acme", "base_url": "https://acme.example/v1", "api_key_env": "ACME_API_KEY"}])
    return Provider.objects.get(id="acme")


def test_a_typed_key_is_encrypted_wins_over_the_variable_and_can_be_removed(acme):
    secrets.store(acme, KEY)
    assert KEY not in Provider.objects.get(id="acme").secret
    assert secrets.keyring.get().find(acme) == (KEY, "typed")
    secrets.store(acme, "")
    assert secrets.keyring.get().find(acme) == ("from-the-environment", "environment")


def test_a_typed_key_is_not_sent_to_another_host(acme):
    secrets.store(acme, KEY)
    acme.base_url = "https://acme.example/v2"
    assert secrets.keyring.get().find(acme)[0] == KEY
    acme.base_url = "https://other.example/v1"
    assert secrets.keyring.get().find(acme) == (None, "moved")


def test_a_typed_key_outlives_a_new_secret_key_while_the_old_is_a_fallback(acme, settings):
    secrets.store(acme, KEY)
    old, settings.SECRET_KEY = settings.SECRET_KEY, "new"
    assert secrets.Keyring().find(acme) == (None, "unreadable")
    settings.SECRET_KEY_FALLBACKS = [old]
    assert secrets.Keyring().find(acme)[0] == KEY


def test_the_field_never_shows_what_was_typed():
    class Form(forms.Form):
        key = secrets.KeyField()

    form = Form({"key": f"{KEY} and more"})
    assert not form.is_valid()
    assert KEY not in str(form)
