model_list:
  - model_name: claude
    litellm_params:
      model: anthropic/claude-sonnet-4-5
      api_key: os.environ/ANTHROPIC_API_KEY
      input_cost_per_token: 0.000003
      output_cost_per_token: 1.5e-05
    model_info:
      max_input_tokens: 200000
      supports_vision: True
  - model_name: gpt-4o
    litellm_params: {model: openai/gpt-4o, api_key: sk-written-in-the-file}
  - model_name: gpt-4o
    litellm_params:
      model: azure/gpt-4o
      api_base: https://west.example.com/?code=sk-in-the-address
      api_key: os.environ/AZURE_WEST_API_KEY
      api_version: "2024-10-21"
      timeout: 30
  - model_name: quick
    litellm_params: {model: gemini/gemini-2.5-flash, weight: 3}
  - model_name: quick
    litellm_params: {model: claude-haiku-4-5, weight: 1}
  - model_name: embedder
    litellm_params: {model: openai/text-embedding-3-small}
  - model_name: "deepseek/*"
    litellm_params: {model: "deepseek/*"}
router_settings:
  num_retries: 2
  cooldown_time: 30
  fallbacks: [{quick: [claude]}, {claude: [gpt-4o]}, {gpt-4o: [quick]}]
  model_group_alias: {gpt-4: gpt-4o, cheap: {model: quick, hidden: true}}
general_settings:
  master_key: sk-of-the-proxy
