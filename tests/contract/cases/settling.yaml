catalog:
  providers: [{id: lab}]
  items:
    - {id: main, provider: lab, model: main-1, price: {input: 10, output: 10}, credits: {input: 100, output: 100}}
    - {id: spare, provider: lab, model: spare-1, price: {input: 1, output: 1}}
    - {id: gift, provider: lab, price: {input: 0, output: 0}}
    - {id: unrated, provider: lab}
    - {id: brush, provider: lab, category: image, price: {per_call: 0.04}, credits: {per_call: 5}}
    - id: banded
      provider: lab
      price: {input: 2, output: 8, cache_write: 3, above: [{tokens: 1000, input: 4}]}
  rules: [{id: all, target: {model: main, fallbacks: [spare]}}]

scenarios:
  a report names one of the decision's items, and is the same if its counts are:
    steps:
      - {route: {model: auto}, as: call}
      - {settle: call, body: {}, http: 400, gives: {error: {param: usage}}}
      - {settle: call, body: {item: gift, usage: {input_tokens: 1}}, http: 400, gives: {error: {param: item}}}
      - {settle: call, body: {usage: {input_tokens: -1}}, http: 400, gives: {error: {param: usage}}}
      - settle: call
        body:
          item: spare
          usage: {input_tokens: 1000, output_tokens: 1000, service_tier: standard}
          attempts: [{item: main, outcome: error, usage: {input_tokens: 1000, output_tokens: 0}}]
        gives: &settled
          status: settled
          item: spare
          billed_as: auto
          cost_usd: "0.012"
          credits: "0.48"
          usage: {input_tokens: 1000, output_tokens: 1000, cache_read_tokens: 0, cache_write_tokens: 0}
      - settle: call
        because: a model id stands for its item, and the latency and the provider's spelling are no difference
        body:
          item: spare-1
          usage: {prompt_tokens: 1000, completion_tokens: 1000}
          latency_ms: 5
          attempts: [{item: main-1, outcome: error, usage: {prompt_tokens: 1000}}]
        gives: *settled
      - {cancel: call, http: 409}
      - {get: /v1/decisions/<call>, gives: {status: settled}}

  no rate is null, a zero rate is zero, and a failure without usage is free:
    steps:
      - {route: {model: unrated}, as: unrated}
      - {settle: unrated, body: {usage: {input_tokens: 9}}, gives: {cost_usd: null, credits: null}}
      - {route: {model: gift}, as: gift}
      - {settle: gift, body: {usage: {input_tokens: 9}}, gives: {cost_usd: "0", credits: null}}
      - {route: {model: main}, as: failed}
      - {settle: failed, body: {outcome: error}, gives: {status: settled, cost_usd: "0", credits: "0"}}
      - {route: {scene: image}, as: picture}
      - {settle: picture, body: {usage: {}}, gives: {billed_as: brush, cost_usd: "0.04", credits: "5"}}

  a missing cache rate follows the input rate, in a higher band too:
    steps:
      - {route: {model: banded}, as: short}
      - settle: short
        body: {usage: {input_tokens: 0, cache_read_input_tokens: 500, cache_creation: {ephemeral_1h_input_tokens: 500}}}
        because: reads at the input rate of 2, and hour-long writes at the write rate of 3
        gives: {cost_usd: "0.0025"}
      - {route: {model: banded}, as: long}
      - settle: long
        body: {usage: {input_tokens: 0, cache_read_input_tokens: 1000, cache_creation_input_tokens: 1000, output_tokens: 1000}}
        because: the cache counts towards the band, which doubles its rates to 4 and 6 and leaves the output at 8
        gives: {cost_usd: "0.018"}

  Auto's rate can be changed, and credits rounded up:
    policy:
      items: [{id: auto, provider: system, credits: {input: 1000, output: 1000}}, {id: main, provider: lab}]
      rules: []
      billing: {round_credits_up: true}
    steps:
      - {route: {}, as: call}
      - {settle: call, body: {usage: {input_tokens: 1000, output_tokens: 1}}, gives: {billed_as: auto, credits: "2"}}

  a new budget counts what was spent before it, and has defaults for all but its cap:
    steps:
      - {put: /v1/projects/late, body: {}, http: 200, gives: {required_tags: [], webhook_url: null, on_expiry: charge}}
      - {route: {project: late, model: main}, as: early}
      - {settle: early, body: {usage: {input_tokens: 30000}}}
      - put: /v1/projects/late/budgets/ever
        body: {cap_usd: 1.0e+2}
        gives: {cap_usd: "100", period: total, timezone: UTC, per_user: false, spent_usd: "0.3", held_usd: "0", resets_at: null}
      - {put: /v1/projects/late/budgets/each, body: {cap_usd: 0.0000001, period: month, timezone: Asia/Tokyo, per_user: true}}
      - {get: "/v1/projects/late/budgets/each?user_id=ida", gives: {cap_usd: "0.0000001", spent_usd: "0", resets_at: "~T15:00:00Z"}}
      - {route: {project: late, model: main}, http: 400, gives: {error: {param: user_id}}}
      - route: {project: late, model: main, user_id: ida}
        as: waiting
        http: 202
        gives: {why: ~each, fallbacks: [], waiting: {item: main, budget: each, resets_at: "~T15:00:00Z"}}
      - {get: "/v1/projects/late/budgets?limit=1", gives: {data: [{name: each}], has_more: true}}
      - {get: "/v1/decisions?project=late&status=paused&user_id=ida", soon: true, gives: {data: [{id: <waiting>}]}}
      - {delete: /v1/projects/late/budgets/each}
      - {get: /v1/projects/late/budgets/each, http: 404}
      - {get: /v1/decisions/<waiting>, soon: true, gives: {status: run, waiting: null}}

  neither a dry run nor a repeat holds money, and a cancelled decision stays so:
    budgets: {tidy: "0.1"}
    steps:
      - {route: {project: tidy, model: main, input_tokens: 9000, dry_run: true}, times: 2, gives: {status: run}}
      - {route: &first {project: tidy, model: main, input_tokens: 9000, action_result_id: first}, as: first, times: 2, steady: id}
      - {get: /v1/projects/tidy/budgets/main, gives: {held_usd: "0.1"}}
      - {route: {project: tidy, model: gift}, because: free work fits a full budget, gives: {status: run}}
      - {route: {project: tidy, model: main, dry_run: true}, http: 202}
      - {route: {project: tidy, model: main, action_result_id: second, wait: false}, http: 422, gives: {code: budget_exhausted, why: ~main}}
      - {route: {project: tidy, model: main, action_result_id: second}, as: second, times: 2, steady: id, http: 202}
      - {cancel: second, gives: {status: cancelled, selected: null}}
      - {cancel: first}
      - {route: *first, gives: {id: <first>, status: cancelled}}
      - {settle: first, body: {usage: {input_tokens: 1}}, http: 409}
      - {get: /v1/projects/tidy/budgets/main, gives: {held_usd: "0", spent_usd: "0"}}

  a cheaper model is picked near the cap only because a rule says so:
    policy:
      rules:
        - {id: thrift, priority: 1, condition: {budgetUsedAbove: 50}, target: {model: spare}}
        - {id: all, target: {model: main}}
    budgets: {thrifty: "0.2"}
    steps:
      - {route: {project: thrifty, input_tokens: 100000}, http: 202, gives: {waiting: {item: main}}}
      - {route: {project: thrifty, input_tokens: 9000}, gives: {rule: {id: all}}}
      - {route: {project: thrifty}, because: exactly half is not more than half, gives: {rule: {id: all}}}
      - {route: {project: thrifty}, gives: {rule: {id: thrift}}}
      - {route: {}, because: no budget applies, gives: {rule: {id: all}}}
