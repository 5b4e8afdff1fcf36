catalog:
  providers: &providers [{id: lab}]
  items: &items
    - {id: retired, provider: lab, model: retired-v1, order: 0, enabled: false}
    - {id: painter, provider: lab, category: image, order: 0}
    - {id: basic, provider: lab, model: basic-v1, order: 1}
    - {id: quick, provider: lab, model: quick-v1, order: 2}
    - {id: swift, provider: lab, model: swift-v1, order: 3}
    - {id: grand, provider: lab, model: grand-v1, order: 4}
    - {id: sage, provider: lab, model: sage-v1, order: 5, capabilities: [reasoning]}

scenarios:
  a scene's enabled rules are tried by priority, then by id:
    policy:
      rules:
        - {id: switched-off, scene: agent, priority: 90, enabled: false, target: {model: basic}}
        - id: new-artists
          scene: agent
          priority: 50
          condition: {toolsetInventoryKeys: [draw, film], inAutoModelTrial: true}
          target: {model: grand}
        - {id: tie-2, scene: agent, priority: 5, condition: {}, target: {model: swift}}
        - {id: tie-1, name: Usual, scene: agent, priority: 5, condition: {inAutoModelTrial: false}, target: {model: quick-v1}}
        - {id: sidebar, scene: copilot, target: {model: swift}}
    steps:
      - route: {model: auto, mode: node_agent, user_id: artist, toolsets: [search, film]}
        because: one listed toolset is active and the user is new
        as: art
        gives: {status: run, scene: agent, strategy: rule_based, rule: {id: new-artists}, in_trial: true, routed: true,
                selected: {item: grand, model: grand-v1}, requested: {item: auto, name: Auto}}
      - get: /v1/decisions/<art>
        because: it is readable at once on any process, and its trace names the model that was dropped
        gives: {id: <art>, selected: {item: grand}, trace: ~retired}
      - route: {model: auto, scene: agent, user_id: artist, toolsets: [search]}
        because: every condition must hold; `inAutoModelTrial false` is no condition
        gives: {rule: {name: Usual}, selected: {item: quick}}
      - route: {model: auto, scene: agent, toolsets: [draw]}
        because: with no user there is no trial
        gives: {rule: {id: tie-1}, in_trial: false}
      - route: {model: auto, scene: agent, available: [basic, swift-v1]}
        because: a rule whose target does not fit is passed over
        gives: {rule: {id: tie-2}}
      - route: {model: auto, mode: copilot_agent}
        gives: {scene: copilot, selected: {item: swift}}
      - route: {model: auto, mode: anything-else}
        gives: {scene: chat, rule: null, strategy: fallback_first_available, selected: {item: basic}}
      - route: {model: auto, available: []}
        http: 422
        gives: {status: rejected, code: no_model_fits, selected: null}
      - route: {model: grand-v1, scene: agent}
        because: a named model goes past the rules
        gives: {strategy: direct, routed: false, selected: {item: grand}, requested: {item: grand}}
      - get: /v1/models
        gives: {data: [{id: auto}]}

  the policy keeps a model under its item id, however it was named:
    policy: {rules: [{id: one, target: {model: quick-v1}}]}
    steps:
      - get: /v1/policy
        gives: {rules: [{target: {model: quick}}]}

  a target is one model, an even draw or a weighted draw, whichever comes first:
    policy:
      rules:
        - {id: single, scene: chat, target: {model: grand, models: [swift]}}
        - id: evenly
          scene: copilot
          target: {model: "", models: [quick, swift, retired, sage], weights: [{model: grand, weight: 1}]}
        - id: weighted
          scene: agent
          target:
            model: null
            models: []
            weights: [{model: grand, weight: 0}, {model: quick, weight: 4}, {model: swift, weight: 1}, {model: retired, weight: 99}]
    steps:
      - route: {model: auto}
        gives: {selected: {item: grand}}
      - route: {model: auto, available: [basic, swift]}
        because: "`models` is not a second choice for `model`"
        gives: {strategy: fallback_first_available}
      - route: {model: auto, scene: copilot}
        because: disabled and reasoning models stay out of the draw
        times: 120
        shares: {field: selected.item, counts: {quick: [30, 90], swift: [30, 90]}}
      - route: {model: auto, scene: agent}
        because: a weight of zero never wins, and a disabled model's weight is nobody's
        times: 250
        shares: {field: selected.item, counts: {quick: [165, 235], swift: [15, 85]}}

  with no rule, Auto tries tools, the random list, the priority list and then any model:
    policy:
      rules: [{id: ponder, scene: agent, target: {model: sage}}]
      fallbacks:
        tools: {enabled: true, target_tools: [draw], matched: grand-v1, unmatched: quick}
        random: [swift, retired]
        priority: [retired, sage, grand, quick]
    steps:
      - route: {model: auto, scene: agent, toolsets: [draw]}
        gives: {strategy: tool_based, selected: {item: grand}}
      - route: {model: auto, scene: agent}
        gives: {strategy: tool_based, selected: {item: quick}}
      - route: {model: auto, scene: copilot, toolsets: [draw]}
        because: tools count in the agent scene alone
        times: 10
        gives: {strategy: fallback_random_selection, selected: {item: swift}}
      - route: {model: auto, available: [basic, sage, quick, grand]}
        gives: {strategy: fallback_built_in_priority, selected: {item: grand}}
      - route: {model: auto, available: [auto, sage]}
        because: the last level takes a reasoning model, but never Auto itself
        gives: {strategy: fallback_first_available, selected: {item: sage}}
      - route: {model: auto, scene: agent, needs: {reasoning: true}}
        because: a rule's reasoning model serves once reasoning is needed
        gives: {rule: {id: ponder}}

  only new Auto decisions use up a trial, and a race gains none:
    policy:
      trial: {count: 3}
      rules: [{id: newcomers, condition: {inAutoModelTrial: true}, target: {model: grand}}]
    steps:
      - {route: {model: quick, user_id: newcomer}, times: 4}
      - {route: {model: auto, user_id: newcomer, dry_run: true}, times: 4, gives: {in_trial: true}}
      - {route: {model: auto, user_id: newcomer, action_result_id: job}, as: job, gives: {in_trial: true}}
      - {route: {model: auto, user_id: newcomer, action_result_id: job}, times: 4, gives: {id: <job>}}
      - route: {model: auto, user_id: stranger, action_result_id: job}
        http: 409
        gives: {error: {code: idempotency_conflict}}
      - route: {model: auto, user_id: newcomer, action_result_id: job, action_result_version: 1}
        because: a new version is a new decision, the second
        gives: {in_trial: true}
      - {route: {model: auto, user_id: newcomer}, gives: {in_trial: true, selected: {item: grand}}}
      - {route: {model: auto, user_id: newcomer}, gives: {in_trial: false, selected: {item: basic}}}
      - route: {model: auto, user_id: racer}
        times: 20
        together: true
        shares: {field: selected.item, counts: {grand: 3, basic: 17}}

  repeats that arrive together are one decision:
    steps:
      - {route: {model: auto, action_result_id: twin}, times: 16, together: true, steady: id}

  a scene's default is the override, the preference, the policy's or the first in the list:
    policy:
      defaults: {agent: auto, chat: quick-v1, titleGeneration: swift}
      rules: [{id: everything, target: {model: grand}}]
    steps:
      - {route: {scene: agent, user_id: picky}, gives: {requested: {item: auto}, selected: {item: grand}}}
      - route: {scene: copilot, user_id: picky}
        because: copilot borrows chat's default
        gives: {strategy: scene_default, selected: {item: quick}}
      - route: {model: auto, scene: titleGeneration}
        because: an auxiliary scene is never routed
        gives: {routed: false, selected: {item: swift}}
      - {route: {scene: image}, gives: {selected: {item: painter}}}
      - get: /v1/users/picky/models
        gives: {agent: auto, chat: quick, queryAnalysis: basic, image: painter, video: null}
      - {put: /v1/users/picky/preferences, body: {defaults: {agent: swift}, override: {agent: basic}}}
      - route: {scene: agent, user_id: picky}
        because: the override is not switched on
        times: 2
        gives: {selected: {item: swift}}
      - {put: /v1/users/picky/preferences, body: {defaults: {agent: swift}, override: {agent: basic}, override_enabled: true}}
      - {route: {scene: agent, user_id: picky}, times: 2, gives: {selected: {item: basic}}}

  conditions read the prompt, metadata, size, time and a stable share of users:
    policy:
      rules:
        - {id: errors, priority: 9, condition: {promptRegex: "(?i)traceback|エラー"}, target: {model: sage, allowReasoning: true}}
        - {id: paying, priority: 7, condition: {metadata: {plan: [gold, silver]}, not: {users: [barred]}}, target: {model: grand}}
        - id: large
          priority: 5
          condition: {anyOf: [{minInputTokens: 8000}, {activeUntil: "2021-06-01T00:00:00Z"}]}
          target: {model: swift}
        - {id: rollout, priority: 3, scene: copilot, condition: {percent: 30}, target: {model: quick}}
    steps:
      - {route: {model: auto, prompt: このエラーを直して}, gives: {selected: {item: sage}}}
      - {route: {model: auto, user_id: member, metadata: {plan: silver}}, gives: {rule: {id: paying}}}
      - {route: {model: auto, user_id: barred, metadata: {plan: gold}, input_tokens: 7999}, gives: {rule: null}}
      - {route: {model: auto, input_tokens: 8000}, because: the bound is inclusive, gives: {rule: {id: large}}}
      - route: {model: auto, scene: copilot, user_id: visitor-<n>}
        times: 150
        shares: {field: selected.item, counts: {quick: [20, 70], basic: [80, 130]}}
      - {route: {model: auto, scene: copilot, user_id: regular}, times: 20, steady: selected.item}

  a refusal names its cause and leaves the policy as it was:
    policy: {rules: [{id: survivor, target: {model: grand}}]}
    steps:
      - {route: {}, key: made-up, http: 401}
      - {route: {max_output_token: 5}, http: 400, gives: {error: {param: max_output_token}}}
      - {route: {input_tokens: -7}, http: 400, gives: {error: {param: input_tokens}}}
      - {route: {project: unheard-of}, http: 400, gives: {error: {param: project}}}
      - {route: {model: grand-v2}, http: 422, gives: {code: unknown_model, why: ~grand-v2}}
      - put: /v1/policy
        body: {format: 1, providers: *providers, items: *items, rules: [{id: slip, target: {model: gradn}}]}
        http: 400
        gives: {error: {message: ~gradn}}
      - put: /v1/policy
        body: {format: 1, providers: *providers, items: *items, rules: [{id: slip, condition: {toolkit: [a]}, target: {model: grand}}]}
        http: 400
        gives: {error: {message: ~toolkit}}
      - {route: {model: auto}, times: 2, gives: {rule: {id: survivor}}}
      - {get: /v1/decisions/rrt-absent, http: 404}
