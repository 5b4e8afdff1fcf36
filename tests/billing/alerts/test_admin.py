import pytest
from django.contrib.admin.models import LogEntry

from billing.alerts import addresses
from billing.alerts.models import Alert, Channel
from tests.billing.alerts.world import ADD, add_channel, form, posted, send, wallet_low

pytestmark = pytest.mark.one_database
LIST = "/admin/alerts/channel/"


def edit(client, channel, **fields):
    page = f"{LIST}{channel.pk}/change/"
    seen = client.get(page).context["form"].initial["seen"]
    return client.post(page, form("", seen=seen) | fields, follow=True)


def test_send_a_test_says_whether_it_arrived(staff, receiver):
    channel = add_channel(operator := staff("operator"), receiver.url)
    receiver.answers = [(404, {})]
    assert "was not delivered. Answered 404." in edit(operator, channel, _test="").text
    assert "The test message was sent." in edit(operator, channel, _test="").text
    assert [each["text"] for each in posted(receiver)] == ["routingplane: Test message"] * 2


def test_the_address_is_never_shown_or_stored_in_the_clear(staff, receiver):
    operator, url = staff("operator"), f"{receiver.url}/hook/T0PSECRET"
    refused = operator.post(ADD, form(url, "feishu", signing_secret="T0PSECRET", name=""))
    channel = add_channel(operator, url, "feishu", signing_secret="T0PSECRET")
    wallet_low()
    send()
    pages = [refused, operator.get(LIST), edit(operator, channel, name="Renamed", _test="")]
    stored = [list(model.objects.values()) for model in (Channel, Alert, LogEntry)]
    assert "T0PSECRET" not in "".join(page.text for page in pages) + repr(stored)
    assert addresses.decrypt(Channel.objects.get(name="Renamed").secret) == addresses.Address(url, "T0PSECRET")


def test_under_another_secret_key_the_address_is_asked_for_again(staff, receiver, settings):
    add_channel(staff("operator"), receiver.url)
    settings.SECRET_KEY = "another"
    wallet_low()
    send()
    assert (Alert.objects.get().last_error, receiver.got) == (addresses.UNREADABLE, [])


@pytest.mark.parametrize(
    ("values", "field", "words"),
    [
        (form("hooks.example.org/x"), "address", "http or https"),
        (form(""), "address", "required"),
        (form("https://example.org", signing_secret="s"), "signing_secret", "Only Feishu"),
        (form("https://example.org", projects="nonesuch"), "projects", "nonesuch"),
        (form("https://example.org", events=[]), "events", "required"),
        (form("https://example.org", site_url="javascript:x"), "site_url", "http or https"),
        (form("ops@example.org, finance", "email"), "address", "Address 2 is not"),
    ],
)
def test_bad_input_names_its_field(staff, settings, values, field, words):
    settings.EMAIL_URL = "memorymail://"
    assert words in staff("operator").post(ADD, values).context["form"].errors[field][0]
    assert not Channel.objects.exists()


def test_mail_needs_a_server(staff, settings):
    settings.EMAIL_URL = ""
    assert "set EMAIL_URL" in staff("operator").post(ADD, form("ops@example.org", "email")).text


def test_an_analyst_can_send_no_test(staff, receiver):
    channel = add_channel(staff("operator"), receiver.url)
    assert edit(staff("analyst"), channel, _test="").status_code == 403
    assert receiver.got == []


def test_a_deleted_channel_gets_nothing_more(staff, receiver):
    channel = add_channel(operator := staff("operator"), receiver.url)
    wallet_low("ann")
    operator.post(f"{LIST}{channel.pk}/delete/", {"post": "yes"})
    wallet_low("bob")
    assert not Alert.objects.exists()


def test_a_new_channel_starts_switched_on(staff):
    assert staff("operator").get("/admin/alerts/channel/add/").context["form"]["enabled"].value() is True
