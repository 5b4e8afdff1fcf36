catalog:
  providers: [{id: lab}]

scenarios:
  a model must fit before its price counts:
    policy:
      items:
        - {id: top, provider: lab, tier: large, context_window: 100000, capabilities: [tools, vision], tags: [eu], price: {input: 20, output: 20}}
        - {id: middle, provider: lab, tier: medium, context_window: 50000, capabilities: [tools], price: {input: 2, output: 2}}
        - {id: tiny, provider: lab, tier: small, context_window: 8000, max_output: 2000, price: {input: 0.1, output: 0.1}}
    steps:
      - route: {needs: {tier: small}, input_tokens: 3000, max_output_tokens: 0}
        gives: {strategy: cheapest_fit, selected: {item: tiny, tier: lite}, estimate_usd: "0.0003"}
      - {route: {needs: {tier: lite, tools: true}}, gives: {selected: {item: middle}}}
      - {route: {needs: {tier: lite, vision: true}}, gives: {selected: {item: top}}}
      - {route: {needs: {tier: lite, tags: [eu]}}, gives: {selected: {item: top}}}
      - route: {model: lite, input_tokens: 7500, max_output_tokens: 500}
        because: input and output fill the window exactly
        gives: {selected: {item: tiny}}
      - {route: {model: lite, input_tokens: 7501, max_output_tokens: 500}, gives: {selected: {item: middle}}}
      - {route: {model: lite, max_output_tokens: 2001}, gives: {selected: {item: middle}}}
      - {route: {model: lite, input_tokens: 100001}, http: 422, gives: {code: no_model_fits}}
      - route: {model: tiny, input_tokens: 9000}
        because: a named model is never swapped for another
        http: 422
        gives: {code: model_does_not_fit}
      - {route: {model: tiny, needs: {tier: craft}}, http: 422, gives: {code: model_does_not_fit}}
      - route: {model: craft, available: [tiny, middle]}
        because: a label may step down to the nearest tier
        gives: {selected: {item: middle}, downgraded: true}
      - route: {needs: {tier: craft}, available: [tiny, middle]}
        because: a need may not
        http: 422
        gives: {code: no_model_fits}

  the cheapest model depends on the request, and is never one without a price:
    policy:
      items:
        - {id: a-mystery, provider: lab}
        - {id: cheap-in, provider: lab, price: {input: 0.5, output: 12}}
        - {id: cheap-out, provider: lab, price: {input: 2, output: 3}}
      rules: [{id: frugal, target: {cheapest: true}}]
    steps:
      - {route: {model: auto, input_tokens: 30000, max_output_tokens: 50}, gives: {strategy: rule_based, selected: {item: cheap-in}}}
      - {route: {model: auto, input_tokens: 50, max_output_tokens: 3000}, gives: {selected: {item: cheap-out}}}

  agents and tasks name a tier, and a reasoning model gets its effort:
    policy:
      items:
        - {id: scout, provider: lab, tier: lite, price: {input: 0.2, output: 0.2}}
        - {id: steady, provider: lab, tier: default, price: {input: 2, output: 2}}
        - {id: sage, provider: lab, tier: craft, capabilities: [reasoning], price: {input: 20, output: 20}}
        - {id: grand, provider: lab, tier: craft, price: {input: 12, output: 12}}
      tiers: {craft: sage}
      agents: {Explore: {tier: lite}, Plan: {tier: default}, CLI: {tier: craft, effort: high}}
      tasks: {triage: lite}
      rules: [{id: planning, condition: {agents: [Plan]}, target: {model: grand}}]
    steps:
      - {route: {agent: Explore}, gives: {routed: false, selected: {item: scout, params: {}}}}
      - {route: {agent: Unlisted}, gives: {selected: {item: steady}}}
      - {route: {agent: Plan}, because: a label goes past the rules, gives: {selected: {item: steady}}}
      - {route: {agent: Plan, model: auto}, gives: {rule: {id: planning}}}
      - {route: {task: triage, model: auto}, gives: {routed: true, selected: {item: scout}}}
      - {route: {agent: CLI}, gives: {strategy: tier_label, selected: {params: {reasoning: {effort: high, summary: auto}}}}}
      - {route: {agent: CLI, effort: low}, gives: {selected: {params: {reasoning: {effort: low}}}}}
      - {route: {model: craft}, gives: {selected: {item: sage, params: {reasoning: {effort: medium}}}}}
      - {put: /v1/users/coder/preferences, body: {tiers: {craft: grand}}}
      - {route: {agent: CLI, user_id: coder}, times: 2, gives: {selected: {item: grand, params: {}}}}
