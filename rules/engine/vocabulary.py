"""The fixed names and limits that requests and policies share."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

AUTO = "auto"
SYSTEM_PROVIDER = "system"
DEFAULT_PROJECT = "default"
# What `GatewayFacts.protocol` says for a call to /v1/embeddings.
EMBEDDINGS = "embeddings"

Scene = Literal["chat", "copilot", "agent", "titleGeneration", "queryAnalysis", "image", "video", "audio"]
RoutedScene = Literal["chat", "copilot", "agent"]
Category = Literal["llm", "image", "video", "audio", "embedding"]
Protocol = Literal["chat", "responses", "messages", "gemini", "converse"]
Auth = Literal["key", "aws", "google", "azure"]
CacheMarks = Literal["auto", "5m", "1h", "off"]
Capability = Literal["tools", "vision", "reasoning"]
Tier = Literal["lite", "default", "craft", "small", "medium", "large"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Summary = Literal["auto", "concise", "detailed"]

SCENES: tuple[Scene, ...] = get_args(Scene)
ROUTED_SCENES: tuple[Scene, ...] = get_args(RoutedScene)
CATEGORIES: tuple[Category, ...] = get_args(Category)
PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)
AUTHS: tuple[Auth, ...] = get_args(Auth)
CACHE_MARKS: tuple[CacheMarks, ...] = get_args(CacheMarks)
CAPABILITIES: tuple[Capability, ...] = get_args(Capability)
EFFORTS: tuple[Effort, ...] = get_args(Effort)
SUMMARIES: tuple[Summary, ...] = get_args(Summary)
TIERS: tuple[Tier, ...] = ("lite", "default", "craft")
TIER_NAMES: dict[str, Tier] = dict(zip(get_args(Tier), TIERS * 2, strict=True))
RANK: dict[str, int] = {name: TIERS.index(tier) for name, tier in TIER_NAMES.items()}

MAX_ID = 255
MAX_COUNT = 2_000_000_000
DEFAULT_OUTPUT_TOKENS = 1000

_STORABLE = r"^[^\x00]*$"
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID, pattern=_STORABLE)]
Label = Annotated[str, Meta(max_length=MAX_ID, pattern=_STORABLE)]
Text = Annotated[str, Meta(max_length=4096, pattern=_STORABLE)]
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Position = Annotated[int, Meta(ge=-MAX_COUNT, le=MAX_COUNT)]


def category_of(scene: str) -> str:
    return scene if scene in CATEGORIES else "llm"
