"""What became of a session's prompt cache in one decision."""

from django.utils.translation import gettext_lazy as _

from routingplane.audit.record import Record

WARMTHS = {"cold": _("Cold"), "stayed": _("Stayed warm"), "switched": _("Left its warm model")}


def warmth(record: Record) -> str:
    """One of WARMTHS, or blank where the decision has no session or no model.

    It is also blank where a model was asked for by name, since the session is then not looked up.
    """
    session, choice = record.facts.session, record.choice
    if not choice or not (session or (record.request.session_id and record.decision.strategy != "direct")):
        return ""
    if not session or not session.item:
        return "cold"
    return "stayed" if session.item == choice.item else "switched"


def left_in_cache(record: Record, served: str) -> int:
    """How many of the session's tokens are cached on its warm item, if another item served."""
    session = record.facts.session
    if not session or not session.item or session.item == served:
        return 0
    return session.cached.get(session.item, 0)
