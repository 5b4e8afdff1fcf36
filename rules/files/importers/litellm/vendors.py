"""What LiteLLM knows of its vendors without being told, and its files therefore leave out."""

from rules.catalog.presets import PRESETS, Preset

# Only where LiteLLM's name for a vendor is not the preset's id.
_PRESET_IDS = {
    "text-completion-openai": "openai",
    "custom_openai": "openai",
    "openai_like": "openai",
    "vertex_ai": "vertex",
    "vertex_ai_beta": "vertex",
    "bedrock_converse": "bedrock",
    "azure_ai": "azure-foundry",
    "cohere_chat": "cohere",
    "fireworks_ai": "fireworks",
    "nvidia_nim": "nvidia",
    "together_ai": "together",
    "ollama_chat": "ollama",
    "hosted_vllm": "vllm",
    "lm_studio": "lmstudio",
    "llamafile": "llamacpp",
}
_FOR_CLAUDE = {"vertex": "vertex-claude", "azure-foundry": "azure-claude", "azure": "azure-claude"}
# LiteLLM tries several variables for these vendors' keys, in this order.
KEY_VARIABLES = {
    "gemini": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
    "together": ("TOGETHER_API_KEY", "TOGETHER_AI_API_KEY", "TOGETHERAI_API_KEY"),
    "fireworks": ("FIREWORKS_API_KEY", "FIREWORKS_AI_API_KEY"),
    "perplexity": ("PERPLEXITYAI_API_KEY", "PERPLEXITY_API_KEY"),
    "cohere": ("COHERE_API_KEY", "CO_API_KEY"),
}
# For each blank of an address: the settings that fill it, then the variables.
BLANKS = {
    ("bedrock", "region"): (("aws_region_name",), ("AWS_REGION_NAME", "AWS_REGION", "AWS_DEFAULT_REGION")),
    ("google", "region"): (("vertex_location", "vertex_ai_location"), ("VERTEXAI_LOCATION", "VERTEX_LOCATION")),
    ("google", "project"): (("vertex_project", "vertex_ai_project"), ("VERTEXAI_PROJECT", "GOOGLE_CLOUD_PROJECT")),
}
USUAL_REGIONS = {"bedrock": "us-west-2", "google": "us-central1"}


def preset_for(vendor: str, model: str) -> Preset | None:
    key = _PRESET_IDS.get(vendor, vendor)
    return PRESETS.get(_FOR_CLAUDE.get(key, key) if "claude" in model.lower() else key)


def address_variables(vendor: str) -> tuple[str, ...]:
    own = f"{vendor.removesuffix('_chat').upper()}_API_BASE"
    return (f"{vendor.upper()}_BASE_URL", own) if vendor in ("openai", "anthropic") else (own,)
