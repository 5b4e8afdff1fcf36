catalog:
  providers: [{id: lab}, {id: cloud}]
  items:
    - {id: wren, provider: lab, model: wren-2, tier: small, order: 1, max_output: 400, price: {input: 1, output: 2}}
    - {id: heron, provider: lab, model: heron-2, name: Heron, order: 2, context_window: 5000, price: {input: 2, output: 4}}
    - {id: heron-eu, provider: cloud, model: heron-2, order: 3, tags: [eu], price: {input: 2, output: 4}}
    - {id: owl, provider: lab, tier: craft, order: 4, capabilities: [reasoning], price: {input: 9, output: 9}}
    - {id: private, provider: lab, order: 5, only_for: {users: [insider], projects: [inner]}}
    - {id: brush, provider: lab, category: image, price: {per_call: 0.04}}

scenarios:
  a decision has every field, and nothing to run when it is rejected:
    policy:
      rules: [{id: pictures, name: Picture tools, condition: {toolsetInventoryKeys: [paint]}, target: {model: heron}}]
    steps:
      - route: {model: auto, scene: agent, mode: copilot_agent, toolsets: [paint], input_tokens: 1000}
        because: the scene wins over the mode, and the output is taken to be 1,000 tokens
        gives:
          id: ~rrt-
          status: run
          code: null
          why: rule "Picture tools" matched toolset paint
          scene: agent
          strategy: rule_based
          rule: {id: pictures, name: Picture tools}
          requested: {item: auto, model: auto, name: Auto}
          routed: true
          selected: {item: heron, model: heron-2, provider: lab, tier: default, params: {}}
          fallbacks: [{item: heron-eu, model: heron-2, provider: cloud, tier: default, params: {}}]
          in_trial: false
          downgraded: false
          estimate_usd: "0.006"
          max_output_tokens: 1000
          waiting: null
          created_at: ~Z
          expires_at: ~Z
      - {route: {model: small}, gives: {requested: {item: wren, model: wren-2}, max_output_tokens: 400, estimate_usd: "0.0008"}}
      - {route: {model: wren, input_tokens: 0, max_output_tokens: 1}, gives: {estimate_usd: "0.000002"}}
      - route: {model: wren, max_output_tokens: 401}
        as: refused
        http: 422
        gives: {status: rejected, code: model_does_not_fit, why: ~wren, selected: null, fallbacks: []}
      - {get: /v1/decisions/<refused>, http: 200, gives: {status: rejected, trace: ~output_too_long}}
      - {cancel: refused, http: 409}
      - {settle: refused, body: {usage: {input_tokens: 1}}, http: 409}

  a named model is taken to the letter, and only where it is open to the caller:
    steps:
      - {route: {model: heron-2}, gives: {strategy: direct, selected: {item: heron}}}
      - {route: {model: heron-2, input_tokens: 5001}, gives: {requested: {item: heron-eu}, selected: {item: heron-eu}}}
      - {route: {model: Wren}, http: 422, gives: {code: unknown_model}}
      - {route: {model: wren, available: []}, http: 422, gives: {code: model_does_not_fit}}
      - {route: {model: brush}, http: 422, gives: {code: model_does_not_fit}}
      - {route: {model: auto, scene: image}, gives: {selected: {item: brush}, routed: false, estimate_usd: "0.04"}}
      - {route: {scene: video}, http: 422, gives: {code: no_model_fits}}
      - {route: {model: private, user_id: outsider}, http: 422, gives: {code: model_does_not_fit}}
      - {route: {model: private, user_id: insider}, gives: {estimate_usd: null}}
      - {put: /v1/projects/inner, body: {}}
      - {route: {model: private, project: inner}, gives: {selected: {item: private}}}

  the tier comes from the label, the agent, the task or the need, in that order:
    policy:
      agents: {Scout: {tier: small}}
      tasks: {prove: large}
    steps:
      - {route: {model: medium, agent: Scout, task: prove}, because: a tie goes by list order, gives: {selected: {item: heron}}}
      - {route: {model: auto, agent: Scout, task: prove}, gives: {selected: {item: wren}, routed: true}}
      - {route: {task: prove, needs: {tier: lite}}, because: a tier may give a reasoning model, gives: {selected: {item: owl}}}
      - {route: {task: unheard-of, needs: {tier: medium}}, gives: {strategy: cheapest_fit, selected: {item: heron}}}
      - {route: {task: unheard-of}, gives: {strategy: fallback_first_available}}
      - {route: {agent: Scout, needs: {tier: default}}, gives: {selected: {item: heron}, downgraded: false}}
      - {route: {task: prove, available: [wren, heron]}, gives: {selected: {item: heron}, downgraded: true}}

  the trace gives each rule tried and each model dropped, when it is asked for:
    policy:
      rules:
        - {id: elsewhere, priority: 3, condition: {projects: [other]}, target: {model: wren}}
        - {id: ponder, priority: 2, target: {model: owl}}
        - {id: plain, priority: 1, target: {model: heron}}
    steps:
      - route: {explain: true, dry_run: true}
        as: dry
        gives:
          trace:
            rules: [{id: elsewhere, reason: condition_failed}, {id: ponder, reason: target_has_no_fit}, {id: plain, reason: matched}]
            dropped: [{item: brush, reason: wrong_category}, {item: owl, reason: reasoning_passed_over}]
      - {get: /v1/decisions/<dry>, http: 404, gives: {error: {code: not_found}}}

  with no priority list, the built-in one is used:
    policy:
      items:
        - {id: a-first, provider: lab}
        - {id: us, provider: lab, model: "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}
        - {id: world, provider: lab, model: "global.anthropic.claude-sonnet-4-5-20250929-v1:0"}
    steps:
      - {route: {}, gives: {strategy: fallback_built_in_priority, selected: {item: world}}}

  invalid input is a 400 that names the field:
    steps:
      - {route: {scene: lobby}, http: 400, gives: {error: {code: invalid_request, param: scene}}}
      - {route: {needs: {tool: true}}, http: 400, gives: {error: {param: needs.tool}}}
      - {route: {needs: {tier: huge}}, http: 400, gives: {error: {param: needs.tier}}}
      - {route: {input_tokens: true}, http: 400, gives: {error: {param: input_tokens}}}
      - {route: {metadata: {plan: {name: pro}}}, http: 400, gives: {error: {param: metadata}}}
      - {route: {metadata: {"a\0": b}}, http: 400, gives: {error: {param: metadata}}}
      - {route: {user_id: "a\0"}, http: 400, gives: {error: {param: user_id}}}
      - {route: {ttl_seconds: 0}, http: 400, gives: {error: {param: ttl_seconds}}}
      - {put: /v1/projects/faulty, body: {on_expiry: forgive}, http: 400, gives: {error: {param: on_expiry}}}
      - {put: /v1/projects/faulty, body: {webhook_url: nowhere}, http: 400, gives: {error: {param: webhook_url}}}
      - {put: /v1/projects/faulty/budgets/main, body: {cap_usd: 1}, http: 404}
      - {put: /v1/projects/default/budgets/main, body: {}, http: 400, gives: {error: {param: cap_usd}}}
      - {put: /v1/projects/default/budgets/main, body: {cap_usd: -1}, http: 400, gives: {error: {param: cap_usd}}}
      - {put: /v1/projects/default/budgets/main, body: {cap_usd: NaN}, http: 400, gives: {error: {param: cap_usd}}}
      - {put: /v1/projects/default/budgets/main, body: {cap_usd: 1, timezone: Mars}, http: 400, gives: {error: {param: timezone}}}
      - {put: /v1/users/faulty/preferences, body: {defaults: {chat: herno}}, http: 400, gives: {error: {param: defaults.chat}}}
      - put: /v1/policy
        body: {format: 1, providers: [{id: lab}], items: [{id: medium, provider: lab}]}
        http: 400
        gives: {error: {param: "items[0].id"}}
      - put: /v1/policy
        body: {format: 1, providers: [{id: lab}], items: [{id: a, provider: lab, model: m}, {id: b, provider: lab, model: m}], tiers: {lite: m}}
        http: 400
        gives: {error: {param: tiers.lite, message: ~several}}
      - {post: /v1/route/, body: {}, http: 404, gives: {error: {message: ~trailing slash}}}
      - {get: /v1/route, http: 405, gives: {error: {code: method_not_allowed}}}

  only the metrics among the probes need a key:
    steps:
      - {get: /healthz, key: none}
      - {get: /readyz, key: none}
      - {get: /v1/schema, key: none, gives: {openapi: ~3.}}
      - {get: /v1/docs, key: none}
      - {get: /metrics, key: none, http: 401}
      - {get: /metrics}
