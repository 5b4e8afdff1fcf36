"""What an unsaved rule form would do."""

from django.http import QueryDict
from django.utils.translation import gettext

from routingplane.core.errors import Invalid
from rules import draft
from rules.admin.forms import in_words
from rules.admin.rule_form import RuleForm
from rules.engine import document as parts
from rules.models import Rule


def rule_from(data: QueryDict) -> parts.Rule:
    """Raises `Invalid` with the form's errors."""
    key = data.get("row", "")
    stored = Rule.objects.filter(id=key).first() if "\0" not in key else None
    if key and not stored:
        raise Invalid(gettext('The rule "{name}" has been deleted.').format(name=key))
    form = RuleForm(data, instance=stored)
    if faults := form.faults():
        raise Invalid(" ".join(faults))
    return form.part


def document_with(data: QueryDict) -> parts.Document:
    """The draft as it would be if the form were saved. Nothing is written."""
    rule, document = rule_from(data), draft.read()
    document.rules = [*(each for each in document.rules if each.id != rule.id), rule]
    try:
        return draft.checked(document)
    except Invalid as error:
        raise Invalid(in_words(error)) from None
