import pytest
from django.db import OperationalError

from routingplane.core.errors import Invalid
from rules.learning import registry, tasks, training
from rules.learning.examples import Example
from rules.learning.models import Router, Training
from tests.rules.learning.samples import examples


@pytest.fixture
def waiting(db, settings):
    """An upload that no worker has seen: its job waits for a commit that never comes."""
    settings.JOBS_RUN_INLINE = False
    return tasks.start_training("support", examples(20), "ada")


def after_the_job(started):
    tasks.train_waiting()
    started.refresh_from_db()
    return started


def fail_with(monkeypatch, error):
    def train(*arguments):
        raise error

    monkeypatch.setattr(training, "train_reduced", train)


def test_an_upload_holds_no_text_while_it_waits_and_nothing_once_trained(waiting):
    assert b"torsion" not in waiting.examples
    done = after_the_job(waiting)
    assert (str(done.router), done.router.author, done.percent, done.examples) == ("support@1", "ada", 100, None)
    tasks.train_waiting()
    assert Router.objects.count() == 1


def test_a_refused_training_says_why_and_drops_its_examples(db):
    failed = after_the_job(tasks.start_training("support", [Example("Hello", 0, 1)] * 20, "ada"))
    assert ("different prompts" in failed.error, failed.examples, failed.router) == (True, None, None)


def test_a_crash_drops_the_examples_too(waiting, monkeypatch):
    fail_with(monkeypatch, MemoryError())
    assert (after_the_job(waiting).examples, "unexpectedly" in waiting.error) == (None, True)


def test_a_training_that_is_cut_short_is_tried_once_more(waiting, monkeypatch):
    fail_with(monkeypatch, OperationalError())
    for _ in range(2):
        with pytest.raises(OperationalError):
            tasks.train_waiting()
    assert (after_the_job(waiting).examples, "cut short twice" in waiting.error) == (None, True)


def test_a_training_discarded_while_it_runs_makes_no_router(waiting, monkeypatch):
    def train_and_discard(*arguments):
        trained = really_train(*arguments, shuffles=1)
        Training.objects.all().delete()
        return trained

    really_train = training.train_reduced
    monkeypatch.setattr(training, "train_reduced", train_and_discard)
    tasks.train_waiting()
    assert not Router.objects.exists()


def test_a_router_cannot_be_changed(waiting):
    after_the_job(waiting)
    with pytest.raises(TypeError, match="cannot be changed"):
        registry.find("support").save()


@pytest.mark.parametrize("name", ["", "a@1", "a/b", "two words", "a" * 201, "a\n"])
def test_a_name_that_a_policy_could_not_refer_to_is_refused(db, name):
    with pytest.raises(Invalid, match="router's name"):
        tasks.start_training(name, examples(20), "ada")
