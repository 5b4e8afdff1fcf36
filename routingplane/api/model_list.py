"""The models that a key may ask for, in OpenAI's shape or, for a request with `anthropic-version`, in Anthropic's."""

from typing import Annotated, Any, Literal

import msgspec
from django.http import HttpResponse
from msgspec import Meta
from rest_framework.request import Request

from routingplane.access.caller import Caller
from routingplane.api.base import Endpoint, answer, in_callers_envelope, query_of, speaks_anthropic
from routingplane.api.schema import documented
from routingplane.core.errors import Invalid, NotFound
from rules import snapshot
from rules.engine import fit
from rules.engine.asking import may_ask
from rules.engine.policy import Policy
from rules.engine.vocabulary import Id

_TAG = "models"


class Model(msgspec.Struct):
    """A virtual model, such as Auto, is owned by `system` and has no tier."""

    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    name: str
    model: str
    category: str
    tier: str | None
    context_window: int | None
    max_output: int | None
    capabilities: list[str]


class ModelList(msgspec.Struct):
    object: Literal["list"]
    data: list[Model]


class AnthropicModel(msgspec.Struct, kw_only=True):
    type: Literal["model"] = "model"
    id: str
    display_name: str
    # Anthropic's own way to say that the date is unknown.
    created_at: str = "1970-01-01T00:00:00Z"
    lifecycle: Literal["active"] = "active"
    max_input_tokens: int | None
    max_tokens: int | None


class AnthropicModelList(msgspec.Struct):
    data: list[AnthropicModel]
    has_more: bool
    first_id: str | None
    last_id: str | None


class AnthropicPage(msgspec.Struct):
    # Clients add parameters of their own here, so unknown ones are ignored.
    limit: Annotated[int, Meta(ge=1, description="Anthropic's shape only. Without it, all are listed.")] | None = None
    after_id: Id | None = None
    before_id: Id | None = None


def _is_offered(model: fit.Model, policy: Policy, caller: Caller) -> bool:
    """A bound key is not shown what only other projects or other users may use."""
    if not caller.sees_item(model.item):
        return False
    return model.enabled and may_ask(policy, caller.models or None, model.id)


def _as_openai(model: fit.Model) -> Model:
    item = model.item
    return Model(
        id=model.id,
        object="model",
        created=0,
        owned_by=item.provider,
        name=item.name,
        model=model.name,
        category=model.category,
        tier=None if item.virtual else model.tier,
        context_window=item.context_window,
        max_output=item.max_output,
        capabilities=list(item.capabilities),
    )


def _as_anthropic(model: fit.Model) -> AnthropicModel:
    item = model.item
    return AnthropicModel(
        id=model.id, display_name=item.name, max_input_tokens=item.context_window, max_tokens=item.max_output
    )


def _anthropic_page(models: list[fit.Model], page: AnthropicPage) -> AnthropicModelList:
    positions = {model.id: position for position, model in enumerate(models)}
    for param, given in (("after_id", page.after_id), ("before_id", page.before_id)):
        if given and given not in positions:
            raise Invalid(f'`{param}` is "{given}", which is not in the list.', param)
    start = positions[page.after_id] + 1 if page.after_id else 0
    rest = models[start : positions[page.before_id] if page.before_id else None]
    limit = page.limit or len(rest)
    data = [_as_anthropic(each) for each in (rest[-limit:] if page.before_id else rest[:limit])]
    return AnthropicModelList(data, len(data) < len(rest), data[0].id if data else None, data[-1].id if data else None)


class _OnModels(Endpoint):
    readers = ("service", "analyst")

    @property
    def speaks_anthropic(self) -> bool:
        return speaks_anthropic(self.request)

    def handle_exception(self, exc: Exception) -> Any:
        return in_callers_envelope(self.request, super().handle_exception(exc))


class Models(_OnModels):
    @documented(
        "List the models that the key may ask for, Auto first",
        _TAG,
        {200: (ModelList, AnthropicModelList)},
        query=AnthropicPage,
        headers=["anthropic-version"],
    )
    def get(self, request: Request) -> HttpResponse:
        policy = snapshot.live.get()
        offered = [each for each in policy.items.values() if _is_offered(each, policy, self.caller)]
        if self.speaks_anthropic:
            return answer(_anthropic_page(offered, query_of(request, AnthropicPage)))
        return answer(ModelList("list", [_as_openai(each) for each in offered]))


class OneModel(_OnModels):
    @documented(
        "Read a model, by item id or model id",
        _TAG,
        {200: (Model, AnthropicModel)},
        headers=["anthropic-version"],
        errors=[404],
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        policy = snapshot.live.get()
        for model in policy.named(id):
            if _is_offered(model, policy, self.caller):
                return answer(_as_anthropic(model) if self.speaks_anthropic else _as_openai(model))
        raise NotFound(f'No model that this key may use has the id "{id}".', "id", code="model_not_found")
