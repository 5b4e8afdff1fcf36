from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from billing.admin.base import LongList, ProjectFilter
from billing.models import CapChange
from billing.templatetags.amounts import usd
from rules.admin.base import badge, titled


@admin.register(CapChange)
class CapChangeAdmin(LongList):
    intro = _("Every change of a cap, whether it came from this admin or from the API.")
    list_display = fields = ("when", "whose", "before", "after", "who")
    list_display_links = None
    list_filter = (ProjectFilter,)
    search_fields = ("budget", "author")

    @admin.display(description=_("Budget"))
    def whose(self, row: CapChange) -> str:
        return titled(row.budget, row.project)

    @admin.display(description=_("Before"))
    def before(self, row: CapChange) -> str:
        return badge(_("new"), "info") if row.old_cap is None else usd(row.old_cap)

    @admin.display(description=_("After"))
    def after(self, row: CapChange) -> str:
        return badge(_("deleted"), "bad") if row.new_cap is None else titled(usd(row.new_cap), row.terms)

    @admin.display(description=_("Who"))
    def who(self, row: CapChange) -> str:
        return row.author
