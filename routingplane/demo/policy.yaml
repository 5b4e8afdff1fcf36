# The demo's policy. Prices are the makers' list prices; the demo points every provider at its own simulated one.
format: 1
providers:
  - {id: anthropic, name: Anthropic (simulated), protocol: messages}
  - {id: anthropic-b, name: "Anthropic, second account (simulated)", protocol: messages}
  - {id: bedrock, name: Amazon Bedrock (simulated), protocol: converse}
  - {id: google, name: Google (simulated), protocol: gemini}
  - {id: mistral, name: Mistral (simulated)}
  - {id: openai, name: OpenAI (simulated), protocol: [chat, responses]}
items:
  # Two virtual models. Coder is a pool of three deployments of one model, billed at the rate of the one that serves.
  - {id: coder, name: Coder, provider: system, order: 30,
     target: {weights: [{model: sonnet, weight: 2}, {model: sonnet-b, weight: 1}, {model: sonnet-bedrock, weight: 1}],
              fallbacks: [gpt-4.1]}}
  - {id: support, name: Support, provider: system, order: 31, credits: {input: 50, output: 200},
     target: {cheapest: [flash, gpt-4.1-mini], fallbacks: [haiku]}}
  - {id: sonnet, name: Sonnet 4.5, provider: anthropic, model: claude-sonnet-4-5, tier: craft, order: 10,
     context_window: 200000, max_output: 64000, capabilities: [tools, vision], latency_ms: 5200, rpm: 4000,
     price: &sonnet-price {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75, cache_write_1h: 6,
                           above: [{tokens: 200000, input: 6, output: 22.5}]},
     credits: {input: 360, output: 1800}}
  - {id: sonnet-b, name: Sonnet 4.5 (second account), provider: anthropic-b, model: claude-sonnet-4-5, tier: craft,
     order: 14, context_window: 200000, max_output: 64000, capabilities: [tools, vision], latency_ms: 5200,
     rpm: 1000, max_parallel: 50, price: *sonnet-price, credits: {input: 360, output: 1800}}
  - {id: sonnet-bedrock, name: Sonnet 4.5 (Bedrock), provider: bedrock, tier: craft, order: 15,
     model: "global.anthropic.claude-sonnet-4-5-20250929-v1:0",
     context_window: 200000, max_output: 64000, capabilities: [tools, vision], latency_ms: 5600,
     rpm: 500, tpm: 5000000, price: *sonnet-price, credits: {input: 360, output: 1800}}
  - {id: opus, name: Opus 4.5, provider: anthropic, model: claude-opus-4-5, tier: craft, order: 11,
     context_window: 200000, max_output: 64000, capabilities: [tools, vision], latency_ms: 7800,
     price: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25, cache_write_1h: 10},
     credits: {input: 600, output: 3000}}
  - {id: gpt-5.1, name: GPT-5.1, provider: openai, tier: craft, order: 12,
     context_window: 400000, max_output: 128000, capabilities: [tools, vision, reasoning], latency_ms: 11000,
     price: {input: 1.25, output: 10, cache_read: 0.125}, credits: {input: 150, output: 1200}}
  - {id: gpt-4.1, name: GPT-4.1, provider: openai, tier: craft, order: 13,
     context_window: 1000000, max_output: 32768, capabilities: [tools, vision], latency_ms: 4300,
     price: {input: 2, output: 8, cache_read: 0.5}, credits: {input: 240, output: 960}}
  - {id: haiku, name: Haiku 4.5, provider: anthropic, model: claude-haiku-4-5, tier: default, order: 1,
     context_window: 200000, max_output: 64000, capabilities: [tools, vision], latency_ms: 2100,
     price: {input: 1, output: 5, cache_read: 0.1, cache_write: 1.25, cache_write_1h: 2},
     credits: {input: 120, output: 600}}
  - {id: flash, name: Gemini 2.5 Flash, provider: google, model: gemini-2.5-flash, tier: default, order: 2,
     context_window: 1048576, max_output: 65536, capabilities: [tools, vision], latency_ms: 1700,
     price: {input: 0.3, output: 2.5, cache_read: 0.03}, credits: {input: 36, output: 300}}
  - {id: gpt-4.1-mini, name: GPT-4.1 mini, provider: openai, tier: default, order: 3,
     context_window: 1000000, max_output: 32768, capabilities: [tools, vision], latency_ms: 2400,
     price: {input: 0.4, output: 1.6, cache_read: 0.1}, credits: {input: 48, output: 192}}
  - {id: mistral-large, name: Mistral Large 3, provider: mistral, model: mistral-large-2512, tier: default, order: 4,
     context_window: 262144, capabilities: [tools, vision], tags: [eu], latency_ms: 3100,
     price: {input: 0.5, output: 1.5, cache_read: 0.05}, credits: {input: 60, output: 180}}
  - {id: flash-lite, name: Gemini 2.5 Flash-Lite, provider: google, model: gemini-2.5-flash-lite, tier: lite, order: 20,
     context_window: 1000000, max_output: 65536, capabilities: [tools, vision], latency_ms: 700,
     price: {input: 0.1, output: 0.4, cache_read: 0.01}, credits: {input: 12, output: 48}}
  - {id: gpt-4.1-nano, name: GPT-4.1 nano, provider: openai, tier: lite, order: 21,
     context_window: 1000000, max_output: 32768, capabilities: [tools, vision], latency_ms: 900,
     price: {input: 0.1, output: 0.4, cache_read: 0.025}, credits: {input: 12, output: 48}}
  - {id: gpt-5-nano, name: GPT-5 nano, provider: openai, tier: lite, order: 22,
     context_window: 400000, max_output: 128000, capabilities: [tools, vision, reasoning], latency_ms: 3600,
     price: {input: 0.05, output: 0.4, cache_read: 0.005}, credits: {input: 6, output: 48}}
  - {id: mistral-small, name: Mistral Small, provider: mistral, model: mistral-small-latest, tier: lite, order: 23,
     context_window: 128000, capabilities: [tools], tags: [eu], latency_ms: 1100,
     price: {input: 0.15, output: 0.6, cache_read: 0.015}, credits: {input: 18, output: 72}}
  - {id: embed, name: Text Embedding 3 Small, provider: openai, model: text-embedding-3-small, category: embedding,
     order: 40, context_window: 8192, price: {input: 0.02}}
rules:
  - {id: support-vip, name: Key accounts get Haiku, serves: [support], priority: 95,
     condition: {users: [user-110]}, target: {model: haiku}}
  - {id: tight-budget, name: Save when the budget is tight, priority: 90,
     condition: {budgetUsedAbove: 90, projects: [support]}, target: {cheapest: true}}
  - {id: trial-images, name: Image tools in trial, scene: agent, priority: 80,
     condition: {inAutoModelTrial: true, toolsetInventoryKeys: [fal_image]},
     target: {weights: [{model: haiku, weight: 70}, {model: flash, weight: 30}]}}
  - {id: welcome, name: Best first impression, scene: chat, priority: 70,
     condition: {inAutoModelTrial: true}, target: {model: sonnet, fallbacks: [gpt-4.1, haiku]}}
  - {id: debugging, name: Debugging, priority: 60,
     condition: {promptRegex: "(?i)traceback|stack ?trace|报错"}, target: {model: gpt-5.1, allowReasoning: true, effort: low}}
  - {id: long-context, name: Long documents, priority: 50,
     condition: {minInputTokens: 60000}, target: {cheapest: [flash, gpt-4.1-mini, gpt-4.1]}}
  - {id: pro-plan, name: Pro and team plans, scene: agent, priority: 40,
     condition: {metadata: {plan: [pro, team]}}, target: {models: [sonnet, gpt-4.1], sticky: session}}
  - {id: copilot-speed, name: Copilot answers fast, scene: copilot, priority: 30,
     target: {fastest: [haiku, flash, gpt-4.1-mini]}}
  - {id: mini-canary, name: GPT-4.1 mini canary, scene: chat, priority: 20,
     condition: {percent: 20}, target: {model: gpt-4.1-mini}}
  - {id: mistral-shadow, name: What if Mistral took the chat, scene: chat, priority: 15, shadow: true,
     target: {model: mistral-large}}
  - {id: everyday-chat, name: Everyday chat, scene: chat, priority: 10, target: {tier: auto, escalate: true}}
  - {id: agent-split, name: Agent split, scene: agent, priority: 5,
     condition: {toolsetInventoryKeys: [web_search, code_interpreter, fal_image]},
     target: {weights: [{model: haiku, weight: 50}, {model: flash, weight: 50}], sticky: user}}
tiers: {lite: flash-lite, default: haiku, craft: sonnet}
agents:
  CLI: {tier: craft, effort: high}
  general-purpose: {tier: default}
  Plan: {tier: default}
  compact: {tier: default}
  contextSummary: {tier: default}
  agentInstructions: {tier: default}
  fork: {tier: default}
  statusline-setup: {tier: default}
  Bash: {tier: default}
  Explore: {tier: lite}
  memorySelector: {tier: lite}
  promptHookEvaluator: {tier: lite}
  contentAnalyzer: {tier: lite}
  terminalTitleGenerator: {tier: lite}
  summaryGenerator: {tier: lite}
  insightsAnalyzer: {tier: lite}
tasks: {classify: lite, plan: default, reason: craft}
defaults: {titleGeneration: flash-lite, queryAnalysis: gpt-4.1-nano}
fallbacks:
  tools: {enabled: true, target_tools: [fal_video], matched: sonnet, unmatched: haiku}
  priority: [haiku, flash, mistral-large]
trial: {count: 10}
