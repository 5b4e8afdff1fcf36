from routingplane.access import erasure, key_management
from routingplane.access.key_management import KeyChanges, KeyTerms
from routingplane.access.models import ApiKey, KeyEvent


def test_an_erased_users_keys_are_revoked_and_the_id_is_left_in_no_key_or_history(db):
    for terms in ({"user_id": "zoë"}, {"metadata": {"owner": "zoë"}}, {"user_id": "zoë2"}):
        key, _ = key_management.create(KeyTerms("laptop"), "tests")
        key_management.change(key, KeyChanges(**terms), "tests")
    assert erasure.erase_user("zoë", "erased-1") == 2
    assert [(key.status, key.user_id, key.metadata) for key in ApiKey.objects.order_by("pk")] == [
        ("revoked", "erased-1", None),
        ("active", None, {"owner": "erased-1"}),
        ("active", "zoë2", None),
    ]
    assert [each.detail for each in KeyEvent.objects.all() if "zoë" in each.detail] == ['user_id: none → "zoë2"']
