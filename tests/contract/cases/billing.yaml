catalog:
  providers: [{id: lab}]

scenarios:
  the provider's cost follows the model that served, and credits follow what was asked for:
    policy:
      items:
        - {id: grand, provider: lab, price: {input: 4, output: 20}, credits: {input: 400, output: 2000}}
        - {id: swift, provider: lab, price: {input: 0.25, output: 1}}
      rules: [{id: everything, target: {model: grand, fallbacks: [swift]}}]
    steps:
      - {route: {model: auto}, as: routed, gives: {fallbacks: [{item: swift}]}}
      - settle: routed
        because: Auto's own rate is 80 and 400 credits
        body: {usage: &usage {prompt_tokens: 2000, completion_tokens: 300, total_tokens: 2300}}
        gives: {status: settled, item: grand, billed_as: auto, cost_usd: "0.014", credits: "0.28"}
      - {route: {model: auto}, as: fell_back}
      - {settle: fell_back, body: {item: swift, usage: *usage}, gives: {item: swift, cost_usd: "0.0008", credits: "0.28"}}
      - {route: {model: grand}, as: named}
      - {settle: named, body: {usage: *usage}, gives: {billed_as: grand, cost_usd: "0.014", credits: "1.4"}}

  no token is priced twice, cached, reasoned or in a long context:
    policy:
      items:
        - id: grand
          provider: lab
          price: {input: 4, output: 20, cache_read: 0.4, cache_write: 5, above: [{tokens: 100000, input: 8, output: 30}]}
    steps:
      - {route: {model: grand}, as: anthropic}
      - settle: anthropic
        because: Anthropic counts the cache beside the input
        body: {usage: {input_tokens: 50, cache_creation_input_tokens: 30000, cache_read_input_tokens: 10000, output_tokens: 200}}
        gives: {usage: {input_tokens: 40050}, cost_usd: "0.1582"}
      - {route: {model: grand}, as: openai}
      - settle: openai
        because: OpenAI counts the cache within the input, and reasoning within the output
        body:
          usage: {prompt_tokens: 2000, completion_tokens: 600, total_tokens: 2600,
                  prompt_tokens_details: {cached_tokens: 1500}, completion_tokens_details: {reasoning_tokens: 500}}
        gives: {usage: {output_tokens: 600}, cost_usd: "0.0146"}
      - {route: {model: grand, input_tokens: 100000, max_output_tokens: 500}, gives: {estimate_usd: "0.41"}}
      - route: {model: grand, input_tokens: 100001, max_output_tokens: 500}
        because: one token more reprices the whole request
        gives: {estimate_usd: "0.815008"}
      - {route: {model: grand}, as: garbled}
      - {settle: garbled, body: {usage: {characters: 40}}, http: 400, gives: {error: {param: usage}}}

  each agent of a conversation is held at its own tier's price:
    policy:
      items:
        - {id: scout, provider: lab, tier: lite, price: {input: 0.25, output: 0.25}}
        - {id: steady, provider: lab, tier: default, price: {input: 3, output: 3}}
        - {id: grand, provider: lab, tier: craft, price: {input: 15, output: 15}}
      agents: {Explore: {tier: lite}, Plan: {tier: default}, CLI: {tier: craft}}
    budgets: {session: "5"}
    steps:
      - {route: {project: session, agent: Explore, input_tokens: 15000, max_output_tokens: 0}, gives: {estimate_usd: "0.00375"}}
      - {route: {project: session, agent: Plan, input_tokens: 15000, max_output_tokens: 0}, gives: {estimate_usd: "0.045"}}
      - {route: {project: session, agent: CLI, input_tokens: 20000, max_output_tokens: 0}, gives: {estimate_usd: "0.3"}}
      - {get: /v1/projects/session/budgets/main, gives: {held_usd: "0.34875"}}
