"""Projects, budgets, wallets and the ledger. Every amount is an integer of billionths of a USD, or of a credit."""

import secrets
from base64 import b64encode

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from routingplane.core.fields import choices
from rules.engine.vocabulary import MAX_ID

PERIODS = {
    "total": pgettext_lazy("period", "total"),
    "day": pgettext_lazy("period", "day"),
    "week": pgettext_lazy("period", "week"),
    "month": pgettext_lazy("period", "month"),
}
KINDS = {
    "hold": pgettext_lazy("ledger entry", "hold"),
    "release": pgettext_lazy("ledger entry", "release"),
    "charge": pgettext_lazy("ledger entry", "charge"),
    "attempt": pgettext_lazy("ledger entry", "attempt"),
    "expiry": pgettext_lazy("ledger entry", "expiry"),
    "reversal": pgettext_lazy("ledger entry", "reversal"),
    "correction": pgettext_lazy("ledger entry", "correction"),
    "grant": pgettext_lazy("ledger entry", "grant"),
    "refund": pgettext_lazy("ledger entry", "refund"),
    "lapse": pgettext_lazy("ledger entry", "lapse"),
}


def new_webhook_secret() -> str:
    return "whsec_" + b64encode(secrets.token_bytes(32)).decode()


class Project(models.Model):
    id = models.CharField(_("id"), primary_key=True, max_length=MAX_ID)
    name = models.CharField(_("name"), max_length=MAX_ID, blank=True)
    required_tags = models.JSONField(default=list, blank=True)
    webhook_url = models.CharField("webhook URL", max_length=4096, blank=True)
    webhook_secret = models.CharField(max_length=MAX_ID, default=new_webhook_secret, editable=False)
    previous_secret = models.CharField(max_length=MAX_ID, blank=True, editable=False)
    rotated_at = models.DateTimeField(null=True, editable=False)
    on_expiry = models.CharField(max_length=10, default="charge", choices=choices(["charge", "release"]))
    reveal_model = models.BooleanField(default=False)
    prepaid = models.BooleanField(default=False, db_default=False)
    low_credits = models.PositiveBigIntegerField(null=True, blank=True)

    class Meta:
        verbose_name, verbose_name_plural = _("project"), _("projects")
        ordering = ("id",)

    def __str__(self) -> str:
        return self.name or self.id


class Budget(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="budgets", verbose_name=_("project"))
    name = models.CharField(_("name"), max_length=MAX_ID)
    cap = models.PositiveBigIntegerField()
    period = models.CharField(_("period"), max_length=10, default="total", choices=PERIODS)
    timezone = models.CharField("time zone", max_length=64, default="UTC")
    per_user = models.BooleanField(default=False)
    per_key = models.BooleanField(default=False, db_default=False)
    only = models.JSONField(null=True, blank=True, help_text="The users, keys and metadata that it is limited to.")
    caps = models.JSONField(null=True, blank=True, help_text="Other caps for single users or keys, by their id.")
    changed = models.BooleanField(default=True, db_default=True, editable=False)

    class Meta:
        verbose_name, verbose_name_plural = _("budget"), _("budgets")
        ordering = ("project_id", "name")
        indexes = (models.Index(fields=["id"], name="budget_changed", condition=Q(changed=True)),)
        constraints = (models.UniqueConstraint(fields=["project", "name"], name="budget_name_is_unique"),)

    def __str__(self) -> str:
        return f"{self.project_id} / {self.name}"


class CapChange(models.Model):
    """Who changed which cap. No old cap means a new budget, and no new cap a deleted one."""

    project = models.CharField(max_length=MAX_ID)
    budget = models.CharField(max_length=MAX_ID)
    old_cap = models.BigIntegerField(null=True)
    new_cap = models.BigIntegerField(null=True)
    terms = models.CharField(max_length=MAX_ID)
    author = models.CharField(max_length=MAX_ID)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name, verbose_name_plural = _("cap change"), _("cap changes")
        ordering = ("-id",)

    def __str__(self) -> str:
        return f"{self.project} / {self.budget}"


class Entry(models.Model):
    """A line of the ledger. Triggers refuse to delete one, or to change anything but its user's id and metadata.

    Every entry of a decision has the key and the metadata of that decision's first entry.
    """

    SPENDING_KINDS = ("charge", "attempt", "expiry", "reversal", "correction")
    # These move a wallet and belong to no decision. Their `decision_id` is "grant-" and the id of their grant.
    WALLET_KINDS = ("grant", "refund", "lapse")

    created_at = models.DateTimeField()
    period_at = models.DateTimeField(help_text="The instant whose period it counts in: that of its hold.")
    project = models.CharField(max_length=MAX_ID)
    user_id = models.CharField(max_length=MAX_ID, blank=True)
    decision_id = models.CharField(max_length=40)
    revision = models.PositiveIntegerField(null=True)
    line = models.PositiveSmallIntegerField(default=0)
    kind = models.CharField(max_length=12, choices=KINDS)
    held = models.BigIntegerField(default=0, help_text="The change in what is held.")
    cost = models.BigIntegerField(null=True, help_text="The change in what is spent. Empty where there is no price.")
    credits = models.BigIntegerField(null=True)
    item = models.CharField(max_length=MAX_ID, blank=True)
    billed_as = models.CharField(max_length=MAX_ID, blank=True)
    policy_version = models.PositiveIntegerField(null=True)
    detail = models.JSONField(null=True, help_text="The tokens, and the rates that were applied to them.")
    key_id = models.CharField(max_length=MAX_ID, null=True)
    requested = models.CharField(max_length=MAX_ID, null=True, help_text="The item that the caller asked for.")
    metadata = models.JSONField(null=True)
    held_credits = models.BigIntegerField(null=True, help_text="The change in what the user's wallet holds.")
    wallet = models.BigIntegerField(null=True, help_text="The change in the balance of the user's wallet.")

    class Meta:
        verbose_name, verbose_name_plural = _("ledger entry"), _("ledger")
        permissions = (("reprice_entry", "Can reprice an item"),)
        constraints = (
            # Two changes from the same state of a decision collide here, so only one of them is booked.
            models.UniqueConstraint(fields=["decision_id", "revision", "line"], name="a_move_is_booked_once"),
        )
        indexes = (
            models.Index(fields=["project", "period_at"], name="entry_by_project"),
            models.Index(fields=["user_id", "period_at"], name="entry_by_user", condition=~Q(user_id="")),
            models.Index(fields=["key_id", "period_at"], name="entry_by_key", condition=Q(key_id__isnull=False)),
        )

    def __str__(self) -> str:
        return gettext("Entry %(number)s") % {"number": self.pk}

    @property
    def is_of_a_decision(self) -> bool:
        return self.kind not in self.WALLET_KINDS


class Repricing(models.Model):
    """One run of corrections, with its totals. Its entries name it in their detail."""

    item = models.CharField(max_length=MAX_ID)
    first_day = models.DateField()
    last_day = models.DateField()
    previewed_at = models.DateTimeField()
    digest = models.CharField(max_length=64, unique=True, help_text="Of the terms and the instant of their preview.")
    rates = models.JSONField(null=True, help_text="The price and the credit rates that it applied.")
    decisions = models.PositiveIntegerField(default=0)
    cost = models.BigIntegerField(default=0)
    credits = models.BigIntegerField(default=0)
    author = models.CharField(max_length=MAX_ID)
    reason = models.CharField(max_length=MAX_ID)
    created_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        ordering = ("-id",)


class Filter(models.Model):
    """Which entries count in the balances of a budget that is per key or has `only`. See `billing.scopes`.

    A row never changes, and its id is a hash of its content. Postings read it to find the balances to update.
    """

    id = models.CharField(primary_key=True, max_length=32)
    project = models.CharField(max_length=MAX_ID, db_index=True)
    per = models.CharField(max_length=4, blank=True, choices=choices(["user", "key"]))
    only = models.JSONField()

    class Meta:
        default_permissions = ()


class Balance(models.Model):
    """The sum of some of a project's entries over a span of time. Budgets that count the same entries share it.

    With no `scope`, it counts the whole project or the user in `user_id`. Otherwise `scope` is the id of a filter, or
    "wallet", and `holder` is the user or the key. `user_id` is then NULL, so the previous release skips the row.

    A wallet counts credits and has a cap of zero. A grant lowers `spent`, so the wallet's balance is minus `spent`.
    """

    project = models.CharField(max_length=MAX_ID)
    user_id = models.CharField(max_length=MAX_ID, blank=True, null=True)
    scope = models.CharField(max_length=32, default="", db_default="")
    holder = models.CharField(max_length=MAX_ID, default="", db_default="")
    starts = models.DateTimeField()
    ends = models.DateTimeField()
    spent = models.BigIntegerField(default=0)
    held = models.BigIntegerField(default=0)
    changed = models.BooleanField(default=True, db_default=True, help_text="Its thresholds have to be checked.")
    lapses_at = models.DateTimeField(null=True, help_text="When the next grant of this wallet expires.")
    checkpoint = models.BigIntegerField(null=True, help_text="This wallet's balance at its last grant or lapse.")

    class Meta:
        default_permissions = ()
        constraints = (
            models.UniqueConstraint(fields=["project", "user_id", "ends", "starts"], name="one_balance_a_span"),
            models.UniqueConstraint(
                fields=["project", "scope", "holder", "ends", "starts"],
                name="one_scoped_balance_a_span",
                condition=Q(scope__gt=""),
            ),
            models.CheckConstraint(condition=Q(held__gte=0), name="no_hold_is_freed_twice"),
        )
        indexes = (
            models.Index(fields=["ends", "project"], name="balance_by_period"),
            models.Index(fields=["id"], name="balance_changed", condition=Q(changed=True)),
        )


class Wallet(Balance):
    """The admin's view of the balances that are wallets."""

    class Meta:
        proxy = True
        verbose_name, verbose_name_plural = _("wallet"), _("wallets")
        default_permissions = ("view",)


class Grant(models.Model):
    """Credits that were added to a wallet, or with a negative amount taken back."""

    project = models.CharField(max_length=MAX_ID)
    user_id = models.CharField(max_length=MAX_ID)
    reference = models.CharField(max_length=MAX_ID)
    credits = models.BigIntegerField()
    expires_at = models.DateTimeField(null=True)
    remaining = models.BigIntegerField(help_text="What was left of it at the wallet's last grant or lapse.")
    balance_after = models.BigIntegerField()
    announced = models.CharField(max_length=12, blank=True, help_text="The last wallet event since this grant.")
    author = models.CharField(max_length=MAX_ID)
    reason = models.CharField(max_length=MAX_ID, blank=True)
    created_at = models.DateTimeField()

    class Meta:
        default_permissions = ("add",)
        constraints = (
            models.UniqueConstraint(fields=["user_id", "project", "reference"], name="a_reference_is_granted_once"),
        )
        indexes = (models.Index(fields=["expires_at"], name="grant_to_lapse", condition=Q(remaining__gt=0)),)


class Crossing(models.Model):
    """A threshold that has been announced. `user_id` is the user or the key whose cap it is."""

    budget = models.ForeignKey(Budget, models.CASCADE, db_index=False)
    user_id = models.CharField(max_length=MAX_ID, blank=True)
    starts = models.DateTimeField()
    ends = models.DateTimeField()
    cap = models.BigIntegerField()
    percent = models.PositiveSmallIntegerField()

    class Meta:
        default_permissions = ()
        constraints = (
            models.UniqueConstraint(
                fields=["budget", "user_id", "ends", "starts", "cap", "percent"], name="a_threshold_is_crossed_once"
            ),
        )


class Ticket(models.Model):
    """A decision that is paused or holds money, or whose last change is not in the audit table yet.

    It is written with its ledger entries, in one transaction. Billing does not look inside `record`.
    """

    id = models.CharField(primary_key=True, max_length=40)
    project = models.CharField(max_length=MAX_ID)
    user_id = models.CharField(max_length=MAX_ID, blank=True)
    status = models.CharField(max_length=10)
    revision = models.PositiveIntegerField()
    amount = models.BigIntegerField(help_text="What it holds, or while paused what it needs.")
    policy_version = models.PositiveIntegerField(help_text="The version that gave the amount.")
    due_at = models.DateTimeField(null=True, help_text="When it expires. Empty once it is closed.")
    audited = models.BooleanField(default=False)
    record = models.TextField()
    credits = models.BigIntegerField(default=0, db_default=0, help_text="The credits that it holds in a wallet.")
    queue = models.CharField(
        max_length=300, default="", db_default="", help_text="While paused: the budget or wallet that it waits for."
    )
    needs = models.BigIntegerField(default=0, db_default=0, help_text="The room that it needs there.")
    announced = models.BooleanField(default=False, db_default=False, help_text="Its pause has been announced.")

    class Meta:
        verbose_name = verbose_name_plural = _("paused work")
        indexes = (
            models.Index(fields=["project", "id"], name="ticket_paused", condition=Q(status="paused")),
            models.Index(fields=["project", "queue", "needs"], name="ticket_queue", condition=Q(status="paused")),
            models.Index(fields=["due_at"], name="ticket_due", condition=Q(due_at__isnull=False)),
            models.Index(fields=["id"], name="ticket_unaudited", condition=Q(audited=False)),
        )


class Wakeup(models.Model):
    """Tells the job that resumes paused work to look at a project. It is written with the change that made room."""

    project = models.CharField(max_length=MAX_ID, db_index=True)
    due_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()


class Delivery(models.Model):
    """A webhook event, written in the transaction of the change that it reports."""

    id = models.CharField(primary_key=True, max_length=80)
    project = models.ForeignKey(Project, models.CASCADE)
    event = models.CharField(max_length=40)
    data = models.JSONField()
    created_at = models.DateTimeField(db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    next_attempt_at = models.DateTimeField(null=True, db_index=True)
    delivered_at = models.DateTimeField(null=True)
    last_error = models.CharField(max_length=MAX_ID, blank=True)

    class Meta:
        verbose_name, verbose_name_plural = _("webhook delivery"), _("webhook deliveries")

    def __str__(self) -> str:
        return self.id
