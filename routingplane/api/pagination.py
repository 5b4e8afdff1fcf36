"""Lists, paged by cursor: no offsets and no counts, so the last page is as quick as the first."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from django.db.models import QuerySet
from msgspec import Meta

from routingplane.api.base import check_id
from routingplane.core.errors import Invalid

T = TypeVar("T")


class PageQuery(msgspec.Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Annotated[str, Meta(max_length=2000, description="The `next_cursor` of the page before.")] = ""


class Page(msgspec.Struct, Generic[T]):
    data: list[T]
    has_more: bool
    next_cursor: str | None


def page_of(rows: QuerySet[Any], order: str, query: PageQuery, render: Callable[[Any], T]) -> Page[T]:
    """`order` names a unique text column, with a minus for descending."""
    column = order.lstrip("-")
    if query.cursor:
        try:
            after = check_id(urlsafe_b64decode(query.cursor + "==").decode(), "cursor")
        except ValueError:
            raise Invalid("`cursor` must be the `next_cursor` of an earlier page.", "cursor") from None
        rows = rows.filter(**{f"{column}__{'gt' if order == column else 'lt'}": after})
    found = list(rows.order_by(order)[: query.limit + 1])
    shown, has_more = found[: query.limit], len(found) > query.limit
    cursor = urlsafe_b64encode(getattr(shown[-1], column).encode()).decode().rstrip("=") if has_more else None
    return Page([render(row) for row in shown], has_more, cursor)
