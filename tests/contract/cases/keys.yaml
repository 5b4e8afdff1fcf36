catalog:
  providers: [{id: lab, base_url: <provider>, api_key_env: LOCAL_API_KEY}]
  items:
    - {id: plain, provider: lab, tier: lite, price: {input: 2, output: 2}, credits: {input: 200, output: 200}}
    - {id: grand, provider: lab, model: vendor/grand-2, tier: craft, price: {input: 20, output: 20}, credits: {input: 2000, output: 2000}}
    - {id: gratis, provider: lab, price: {input: 1, output: 1}}
    - {id: helper, provider: system, name: Helper, target: {model: grand}}

anchors:
  - &quarter {model: grand, input_tokens: 12500, max_output_tokens: 0}
  - &hello [{role: user, content: Hello}]

scenarios:
  a key gives each request its project, user and metadata, and the spend follows them:
    steps:
      - {put: /v1/projects/office, body: {}}
      - post: /v1/keys
        body: {name: notebook, project: office, user_id: kim, metadata: {team: maps}}
        http: 201
        gives: {role: service, models: [], status: active}
        as: id
        keep: {notebook: key}
      - {get: /v1/keys/<id>, gives: {name: notebook, user_id: kim, key: (absent)}}
      - route: {model: plain, metadata: {team: mail}}
        key: <notebook>
        as: own
        gives: {project: office, user_id: kim, key: {id: <id>, name: notebook}}
      - {route: {user_id: lee}, key: <notebook>, http: 403, gives: {error.param: user_id}}
      - {route: {project: default}, key: <notebook>, http: 403, gives: {error.param: project}}
      - {route: {model: plain, project: office, user_id: lee}, as: foreign}
      - {get: /v1/decisions/<foreign>, key: <notebook>, http: 404}
      - {settle: own, key: <notebook>, body: {usage: {input_tokens: 1500, output_tokens: 500}}}
      - {settle: foreign, body: {usage: {input_tokens: 500, output_tokens: 0}}}
      - get: /v1/spend?project=office&group_by=metadata.team
        because: the key's metadata wins over the caller's
        soon: true
        gives: {data: [{group: maps, calls: 1, cost_usd: "0.004", credits: "0.4"}, {group: null, cost_usd: "0.001"}]}
      - {get: "/v1/spend?group_by=user", key: <notebook>, gives: {data: [{group: kim}]}}
      - {get: "/v1/decisions?key=<id>", soon: true, gives: {data: [{id: <own>}]}}
      - post: /v1/chat/completions
        because: the protocol's own user field is ignored
        key: <notebook>
        body: {model: plain, user: lee, messages: *hello}
        as: chat
      - {get: /v1/decisions/<chat>, gives: {user_id: kim}}
      - {get: /v1/keys/<id>, soon: true, gives: {last_used_at: "~T"}}

  a key's models limit what it asks for, what serves it and what it is shown:
    policy: {tiers: {craft: grand}, defaults: {chat: grand}}
    steps:
      - {post: /v1/keys, body: {name: narrow, models: [plain]}, as: id, keep: {narrow: key}}
      - {route: {model: grand}, key: <narrow>, http: 403, gives: {error.code: model_not_allowed}}
      - {route: {model: auto}, key: <narrow>, http: 403, gives: {error.code: model_not_allowed}}
      - {post: /v1/chat/completions, key: <narrow>, body: {model: grand, messages: *hello}, http: 403}
      - {route: {model: craft}, key: <narrow>, gives: {selected.item: plain, downgraded: true}}
      - {route: {}, key: <narrow>, as: usual, gives: {selected.item: plain, fallbacks: []}}
      - {post: /v1/decisions/<usual>/escalate, key: <narrow>, http: [409, 422]}
      - {get: /v1/models, key: <narrow>, gives: {data: [{id: plain}]}}
      - {get: /v1/models/grand, key: <narrow>, http: 404}
      - {patch: /v1/keys/<id>, body: {models: [helper]}, gives: {models: [helper], name: narrow}}
      - {route: {model: helper}, key: <narrow>, soon: true, gives: {selected.item: grand}}
      - {route: {model: grand}, key: <narrow>, http: 403}

  a rule can test the key:
    steps:
      - {post: /v1/keys, body: {name: favoured}, as: id, keep: {favoured: key}}
      - put: /v1/policy
        body:
          format: 1
          providers: [{id: lab}]
          items: [{id: plain, provider: lab}, {id: grand, provider: lab, order: 1}]
          rules: [{id: by-key, condition: {keys: [<id>]}, target: {model: grand}}]
      - {route: {}, key: <favoured>, soon: true, gives: {rule.id: by-key}}
      - {route: {}, gives: {selected.item: plain}}

  rotating keeps the id, and the old secret works only for its grace period:
    steps:
      - {post: /v1/keys, body: {name: turning}, as: id, keep: {first: key}}
      - {post: /v1/keys/<id>/rotate, body: {grace_seconds: 3600}, gives: {id: <id>}, keep: {second: key}}
      - {route: {}, key: <first>, times: 2, gives: {key.id: <id>}}
      - {route: {}, key: <second>, times: 2, gives: {key.id: <id>}}
      - {post: /v1/keys/<id>/rotate, body: {}, keep: {third: key}}
      - {route: {}, key: <first>, soon: true, times: 2, http: 401}
      - {route: {}, key: <second>, soon: true, times: 2, http: 401}
      - {route: {}, key: <third>, times: 2}
      - {delete: /v1/keys/<id>, times: 2, gives: {status: revoked}}
      - {route: {}, key: <third>, soon: true, times: 2, http: 401}
      - {post: /v1/keys/<id>/rotate, body: {}, http: 409}

  requests and tokens a minute are counted over all processes:
    steps:
      - {post: /v1/keys, body: {name: few requests, rpm: 5}, keep: {few: key}}
      - {route: {}, key: <few>, times: 12, together: true, http: [200, 429], shares: {field: http, counts: {200: 5, 429: 7}}}
      - {post: /v1/chat/completions, key: <few>, body: {messages: *hello}, http: 429, gives_headers: {retry-after: "~"}}
      - {post: /v1/keys, body: {name: few tokens, tpm: 40000}, keep: {small: key}}
      - {route: *quarter, key: <small>, as: first}
      - {route: *quarter, key: <small>, times: 8, together: true, http: [200, 429], shares: {field: http, counts: {200: 2, 429: 6}}}
      - {route: *quarter, key: <small>, http: 429, gives: {error.message: "~tokens a minute"}, gives_headers: {retry-after: "~"}}
      - {settle: first, key: <small>, body: {usage: {input_tokens: 100, output_tokens: 0}}}
      - {route: *quarter, key: <small>, because: a settled call counts as what it used, soon: true}

  each key has its own cap, and one has a higher one:
    steps:
      - {put: /v1/projects/benches, body: {}}
      - {post: /v1/keys, body: {name: junior, project: benches}, keep: {junior: key}}
      - {post: /v1/keys, body: {name: senior, project: benches}, as: seniorid, keep: {senior: key}}
      - {put: /v1/projects/benches/budgets/each, body: {cap_usd: "0.5", per_key: true, caps: {<seniorid>: "1.5"}}}
      - {route: *quarter, key: <junior>, after: 1, times: 8, together: true, shares: {field: status, counts: {run: 2, paused: 6}}}
      - {route: *quarter, key: <senior>, times: 8, together: true, shares: {field: status, counts: {run: 6, paused: 2}}}
      - {get: "/v1/projects/benches/budgets/each?key=<seniorid>", gives: {cap_usd: "1.5", held_usd: "1.5"}}

  a wallet pays until it is empty, and a grant resumes the work that waits:
    steps:
      - {put: /v1/projects/kiosk, body: {prepaid: true}}
      - {route: {project: kiosk, model: grand}, soon: true, times: 2, http: 400}
      - {get: /v1/projects/kiosk/wallets/kim, gives: {balance_credits: "0", held_credits: "0"}}
      - {post: /v1/projects/kiosk/wallets/kim/grants, body: {credits: 60, reference: sale-1}, times: 4, together: true, gives: {balance_credits: "60"}}
      - {post: /v1/projects/kiosk/wallets/kim/grants, body: {credits: 61, reference: sale-1}, http: 409}
      - {route: {project: kiosk, user_id: kim, model: gratis}, http: 422, gives: {code: unpriced_model}}
      - {route: &paid {<<: *quarter, project: kiosk, user_id: kim}, as: first, gives: {status: run}}
      - {route: *paid, gives: {status: run}}
      - {route: {<<: *paid, wait: false}, http: 422, gives: {code: insufficient_credits}}
      - {route: *paid, as: waiting, gives: {status: paused, waiting.budget: wallet}}
      - {settle: first, body: {usage: {input_tokens: 10000, output_tokens: 0}}, gives: {credits: "20"}}
      - {get: /v1/projects/kiosk/wallets/kim, gives: {balance_credits: "40", held_credits: "25"}}
      - {post: /v1/projects/kiosk/wallets/kim/grants, body: {credits: 10, reference: sale-2}}
      - {get: /v1/decisions/<waiting>, soon: true, gives: {status: run}}

  a bound key learns nothing of a stranger's preferences, and cools a model for its own project alone:
    policy:
      items:
        - {id: shared-by-tenants, provider: lab}
        - {id: spare-for-tenants, provider: lab, order: 1}
    steps:
      - {put: /v1/projects/tenant, body: {}}
      - {post: /v1/keys, body: {name: tenant, project: tenant}, keep: {tenant: key}}
      - {put: /v1/users/visitor/preferences, body: {defaults: {chat: spare-for-tenants}}}
      - {get: /v1/users/visitor/preferences, key: <tenant>, gives: {defaults.chat: (absent)}}
      - {get: /v1/users/visitor/models, key: <tenant>, gives: {chat: auto}}
      - {route: {user_id: visitor, model: shared-by-tenants}, key: <tenant>, as: limited}
      - {get: /v1/users/visitor/preferences, key: <tenant>, soon: true, gives: {defaults.chat: spare-for-tenants}}
      - {settle: limited, key: <tenant>, body: {outcome: rate_limited}}
      - {route: {model: shared-by-tenants}, key: <tenant>, soon: true, times: 2, http: 422}
      - {route: {model: shared-by-tenants}, times: 2, gives: {status: run}}
