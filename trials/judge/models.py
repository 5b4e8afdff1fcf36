from django.db import models
from django.db.models import Q

from rules.engine.vocabulary import MAX_ID
from rules.learning.models import Training


class Judge(models.Model):
    """A project's choice to have answers scored. With `weak` and `strong` it also collects examples.

    Its cap is one of the project's budgets.
    """

    project = models.CharField(primary_key=True, max_length=MAX_ID)
    model = models.CharField(max_length=MAX_ID)
    percent = models.FloatField()
    rubric = models.TextField()
    weak = models.CharField(max_length=MAX_ID, blank=True)
    strong = models.CharField(max_length=MAX_ID, blank=True)
    updated_by = models.CharField(max_length=MAX_ID)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Judge of {self.project}"


class Count(models.Model):
    """How many of a day's samples came to one outcome, on their way to a score or to an example."""

    project = models.CharField(max_length=MAX_ID)
    day = models.DateField()
    step = models.CharField(max_length=10)
    outcome = models.CharField(max_length=20)
    number = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()
        constraints = (models.UniqueConstraint(fields=["project", "day", "step", "outcome"], name="one_count_a_day"),)


class Comparison(models.Model):
    """A pair of models on one source's prompts. The source is a rule, else a virtual model, else neither."""

    project = models.CharField(max_length=MAX_ID)
    rule = models.CharField(max_length=MAX_ID, blank=True)
    virtual_model = models.CharField(max_length=MAX_ID, blank=True)
    weak = models.CharField(max_length=MAX_ID)
    strong = models.CharField(max_length=MAX_ID)

    class Meta:
        abstract = True


class Example(Comparison):
    """A prompt's features, with the score and the cost of both models' answers. It has no text."""

    decision_id = models.CharField(primary_key=True, max_length=40)
    user_id = models.CharField(max_length=MAX_ID, blank=True)
    created_at = models.DateTimeField(db_index=True)
    format = models.PositiveSmallIntegerField(help_text="That of the routers which read these features.")
    terms = models.BinaryField()
    measures = models.JSONField()
    weak_score = models.FloatField()
    strong_score = models.FloatField()
    weak_cost = models.BigIntegerField()
    strong_cost = models.BigIntegerField()
    strong_served = models.BooleanField(help_text="Which of the two answers the caller got.")

    class Meta:
        default_permissions = ()
        indexes = (
            models.Index(fields=["project", "created_at"], name="example_by_project"),
            models.Index(fields=["user_id"], name="example_by_user", condition=~Q(user_id="")),
        )


class LiveTraining(Comparison):
    """A training on a judge's examples, with the mean score and cost of the answers that their callers got."""

    training = models.OneToOneField(Training, models.CASCADE, primary_key=True, related_name="+")
    served_score = models.FloatField()
    served_cost = models.FloatField()

    class Meta:
        default_permissions = ()
