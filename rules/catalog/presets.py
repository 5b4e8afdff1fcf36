"""How to reach each well-known vendor, so that nobody has to type an address or choose a protocol."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from rules.engine.vocabulary import Auth, Protocol

_BLANK = re.compile(r"\{(\w+)\}")
# What may fill each blank in an address. None of them can add a path, a query or a user name.
BLANKS = {
    "region": r"[a-z0-9-]+",
    "project": r"[a-z0-9][a-z0-9.:-]*",
    "resource": r"[A-Za-z0-9][A-Za-z0-9-]*",
    "server": r"https?://(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?",
}


class Preset(NamedTuple):
    """`seller` and `listed_as` are the vendor's ids in genai-prices and in models.dev."""

    id: str
    name: str
    address: str
    key_variable: str = ""
    protocols: tuple[Protocol, ...] = ("chat",)
    auth: Auth = "key"
    seller: str = ""
    listed_as: str = ""
    usual: Mapping[str, str] = {}

    @property
    def blanks(self) -> list[str]:
        """What only the operator knows, such as the region. `usual` has a default for some."""
        return [name for name in BLANKS if f"{{{name}}}" in self.address]

    def base_url(self, values: Mapping[str, str]) -> str:
        return self.address.format_map({**values, "vertex": _vertex_host(values.get("region", ""))})

    def values_in(self, base_url: str) -> dict[str, str] | None:
        """What fills the blanks of this address, or None if it is not this vendor's."""
        parts = _BLANK.split(self.address)
        pattern = "".join(
            f"(?P<{part}>{BLANKS.get(part, '[^/]+')})" if index % 2 else re.escape(part)
            for index, part in enumerate(parts)
        )
        if not (found := re.fullmatch(pattern, base_url)):
            return None
        values = {name: found[name] for name in self.blanks}
        return values if self.base_url(values) == base_url else None


def _vertex_host(region: str) -> str:
    if region in ("us", "eu"):
        return f"aiplatform.{region}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if region == "global" else f"{region}-aiplatform.googleapis.com"


def _chat(key: str, name: str, address: str, seller: str = "", listed_as: str = "", variable: str = "") -> Preset:
    return Preset(key, name, address, variable or f"{key.upper()}_API_KEY", seller=seller, listed_as=listed_as or key)


def _own_server(key: str, name: str, port: int) -> Preset:
    return Preset(key, name, "{server}/v1", usual={"server": f"http://localhost:{port}"})


_VERTEX = "/projects/{project}/locations/{region}/publishers"
_ALL = (
    Preset(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        # Responses comes first, since the newer models reason beside tools only there.
        ("responses", "chat"),
        seller="openai",
        listed_as="openai",
    ),
    Preset(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        ("messages",),
        seller="anthropic",
        listed_as="anthropic",
    ),
    Preset(
        "gemini",
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        "GEMINI_API_KEY",
        ("gemini",),
        seller="google",
        listed_as="google",
    ),
    Preset(
        "vertex",
        "Google Vertex AI",
        f"https://{{vertex}}/v1beta1{_VERTEX}/google",
        protocols=("gemini",),
        auth="google",
        seller="google",
        listed_as="google-vertex",
        usual={"region": "global"},
    ),
    Preset(
        "vertex-claude",
        "Claude on Vertex AI",
        f"https://{{vertex}}/v1{_VERTEX}/anthropic",
        protocols=("messages",),
        auth="google",
        seller="google",
        listed_as="google-vertex-anthropic",
        usual={"region": "global"},
    ),
    Preset(
        "bedrock",
        "Amazon Bedrock",
        "https://bedrock-runtime.{region}.amazonaws.com",
        "BEDROCK_API_KEY",
        ("converse",),
        auth="aws",
        seller="aws",
        listed_as="amazon-bedrock",
    ),
    Preset(
        "azure",
        "Azure OpenAI (openai.azure.com)",
        "https://{resource}.openai.azure.com/openai/v1",
        "AZURE_API_KEY",
        ("responses", "chat"),
        seller="azure",
        listed_as="azure",
    ),
    Preset(
        "azure-foundry",
        "Azure AI Foundry (services.ai.azure.com)",
        "https://{resource}.services.ai.azure.com/openai/v1",
        "AZURE_AI_API_KEY",
        # Chat comes first, since most of the other makers' models here have no Responses.
        ("chat", "responses"),
        seller="azure",
        listed_as="azure",
    ),
    Preset(
        "azure-claude",
        "Claude on Azure AI Foundry",
        "https://{resource}.services.ai.azure.com/anthropic/v1",
        "AZURE_AI_API_KEY",
        ("messages",),
        seller="azure",
        listed_as="azure",
    ),
    _chat("cerebras", "Cerebras", "https://api.cerebras.ai/v1", "cerebras"),
    _chat("cohere", "Cohere", "https://api.cohere.ai/compatibility/v1", "cohere"),
    _chat("dashscope", "Alibaba Model Studio", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "", "alibaba"),
    _chat("deepinfra", "DeepInfra", "https://api.deepinfra.com/v1/openai"),
    _chat("deepseek", "DeepSeek", "https://api.deepseek.com/v1", "deepseek"),
    _chat("fireworks", "Fireworks AI", "https://api.fireworks.ai/inference/v1", "fireworks", "fireworks-ai"),
    _chat("groq", "Groq", "https://api.groq.com/openai/v1", "groq"),
    _chat("huggingface", "Hugging Face", "https://router.huggingface.co/v1"),
    _chat("mistral", "Mistral", "https://api.mistral.ai/v1", "mistral"),
    _chat("moonshot", "Moonshot AI", "https://api.moonshot.ai/v1", "moonshotai", "moonshotai"),
    _chat("nvidia", "NVIDIA NIM", "https://integrate.api.nvidia.com/v1", variable="NVIDIA_NIM_API_KEY"),
    _chat("openrouter", "OpenRouter", "https://openrouter.ai/api/v1", "openrouter"),
    _chat("perplexity", "Perplexity", "https://api.perplexity.ai", "perplexity", variable="PERPLEXITYAI_API_KEY"),
    _chat("together", "Together AI", "https://api.together.xyz/v1", "together", "togetherai"),
    _chat("voyage", "Voyage AI", "https://api.voyageai.com/v1", "voyageai"),
    _chat("xai", "xAI", "https://api.x.ai/v1", "x-ai"),
    _chat("zai", "Z.ai", "https://api.z.ai/api/paas/v4", "zai"),
    _own_server("ollama", "Ollama", 11434),
    _own_server("vllm", "vLLM", 8000),
    _own_server("lmstudio", "LM Studio", 1234),
    _own_server("llamacpp", "llama.cpp", 8080),
)
PRESETS = {preset.id: preset for preset in _ALL}


def preset_at(base_url: str) -> Preset | None:
    """A server of one's own is known only by its usual port, since all of them have the same kind of address."""
    for preset in _ALL:
        if (values := preset.values_in(base_url)) is None:
            continue
        if "server" not in values or values["server"].rpartition(":")[2] == preset.usual["server"].rpartition(":")[2]:
            return preset
    return None


def preset_selling(seller: str, model: str) -> Preset | None:
    """The usual way to reach a model that the price catalogue lists under this seller."""
    if "claude" in model and seller in ("google", "azure"):
        return PRESETS["vertex-claude" if seller == "google" else "azure-claude"]
    return next((preset for preset in _ALL if preset.seller == seller), None)
