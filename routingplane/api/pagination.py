"""Lists, paged by cursor: no offsets and no counts, so the last page is as quick as the first."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import msgspec
from django.db.models import QuerySet
from django.http import HttpResponse
from msgspec import Meta
from rest_framework.pagination import BasePagination
from rest_framework.request import Request

from routingplane.api.base import Stored, answer, check_id, query_of
from routingplane.core.errors import Invalid

T = TypeVar("T")


class PageQuery(msgspec.Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Annotated[str, Meta(max_length=2000, description="The `next_cursor` of the page before.")] = ""


class Page(msgspec.Struct, Generic[T]):
    data: list[T]
    has_more: bool
    next_cursor: str | None


class CursorPagination(BasePagination):
    """The view's `ordering` names a unique column of text or whole numbers, with a minus for descending."""

    next_cursor: str | None = None

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        query, column = query_of(request, view.query), view.ordering.lstrip("-")
        if query.cursor:
            try:
                after = check_id(urlsafe_b64decode(query.cursor + "==").decode(), "cursor")
                queryset = queryset.filter(**{f"{column}__{'gt' if view.ordering == column else 'lt'}": after})
            except ValueError:
                raise Invalid("`cursor` must be the `next_cursor` of an earlier page.", "cursor") from None
        found = list(queryset.order_by(view.ordering)[: query.limit + 1])
        if len(found) > query.limit:
            last = str(getattr(found[query.limit - 1], column))
            self.next_cursor = urlsafe_b64encode(last.encode()).decode().rstrip("=")
        return found[: query.limit]

    def get_paginated_response(self, data: list[Any]) -> Any:
        return answer(Page(data, self.next_cursor is not None, self.next_cursor))


class Listing(Stored):
    # `query` is the shape of the view's query string.
    pagination_class = CursorPagination
    query: ClassVar[type[PageQuery]] = PageQuery
    ordering: ClassVar[str] = "id"

    def paged(self, rows: QuerySet[Any], render: Callable[[Any], Any]) -> HttpResponse:
        paginator = self.pagination_class()
        shown = paginator.paginate_queryset(rows, self.request, self)
        return paginator.get_paginated_response([render(row) for row in shown])
