format: 1
providers:
  - {id: anthropic, base_url: "https://api.anthropic.com/v1", api_key_env: ANTHROPIC_API_KEY}
  - {id: google}
items:
  - id: sonnet
    name: Sonnet
    provider: anthropic
    model: claude-sonnet-4-5
    tier: craft
    context_window: 1000000
    capabilities: [tools, vision]
    price:
      input: 3
      output: 15
      above: [{tokens: 200000, input: 6, output: 22.5}]
  - id: haiku
    name: Haiku
    provider: anthropic
    tier: lite
    price: {input: 1, output: 5}
  - id: flash
    name: Flash
    provider: google
    enabled: true
    price: {input: 0.3, output: 2.5}
rules:
  - id: trial-images
    name: Images à l'essai
    scene: agent
    priority: 10
    condition: {inAutoModelTrial: true, toolsetInventoryKeys: [fal_image]}
    target:
      weights: [{model: haiku, weight: 70}, {model: flash, weight: 30}]
  - id: launch
    condition:
      activeFrom: 2027-01-31
    target: {model: claude-sonnet-4-5}
tiers: {craft: sonnet}
agents: {Explore: {tier: lite}}
fallbacks:
  priority: [sonnet, flash]
trial: {count: 20}
