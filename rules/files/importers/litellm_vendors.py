"""What LiteLLM knows of vendors and models without being told, and its files therefore leave out."""

import re
from typing import Any

Settings = dict[str, Any]

ENDPOINTS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "deepseek": "https://api.deepseek.com/v1",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "xai": "https://api.x.ai/v1",
}
# LiteLLM adds these paths to an api_base by itself.
PATHS = {"azure": "/openai/v1", "ollama": "/v1", "ollama_chat": "/v1", "anthropic": "/v1"}
SELLERS = {"gemini": "google", "vertex_ai": "google", "bedrock": "aws", "xai": "x-ai", "together_ai": "together"}
_MODES = {
    "embedding": r"embed|^voyage/",
    "rerank": r"rerank",
    "moderation": r"moderation",
    "image_generation": r"dall-e|gpt-image|imagen-|stable-diffusion",
    "audio_transcription": r"whisper|transcribe",
    "audio_speech": r"\btts\b",
}
_VENDORS = {
    "anthropic": r"^claude",
    "vertex_ai": r"^gemini",
    "bedrock": r"^([a-z-]+\.)?(amazon|anthropic|cohere|meta|mistral)\.",
}
# These choose one of a vendor's APIs, and are no part of the model's id.
_API = re.compile(r"^(converse|invoke|responses)/")
_VARIABLE = re.compile(r"os\.environ/(\w{1,200})")


def vendor_and_model(model: str, settings: Settings) -> tuple[str, str]:
    prefix, slash, _ = model.partition("/")
    vendor = str(settings.get("custom_llm_provider") or (prefix if slash else _by_name(_VENDORS, model, "openai")))
    return vendor, _API.sub("", model.removeprefix(f"{vendor}/"))


def _by_name(patterns: dict[str, str], model: str, otherwise: str) -> str:
    return next((key for key, pattern in patterns.items() if re.search(pattern, model, re.IGNORECASE)), otherwise)


def key_variable(vendor: str, settings: Settings) -> str:
    """The variable that holds a deployment's key, if it is one that a provider may name."""
    if "api_key" in settings:
        named = _VARIABLE.fullmatch(str(settings["api_key"]))
        return named[1] if named and named[1].endswith("_API_KEY") else ""
    usual = ENDPOINTS.get(vendor)
    given = str(settings.get("api_base") or usual).rstrip("/")
    return f"{vendor.upper()}_API_KEY" if usual in (given, given + PATHS.get(vendor, "")) else ""


def mode_by_name(model: str) -> str:
    return _by_name(_MODES, model, "chat")
