catalog:
  providers: [{id: lab}]
  items:
    - {id: top, provider: lab, tier: large, context_window: 200000, capabilities: [tools], price: {input: 10, output: 10}}
    - {id: middle, provider: lab, tier: medium, context_window: 100000, capabilities: [tools], price: {input: 2, output: 2}}
    - {id: tiny, provider: lab, tier: small, context_window: 8000, price: {input: 0.5, output: 0.5}}
    - {id: unpriced, provider: lab, tier: small}

scenarios:
  work over a cap waits, and raising one project's cap resumes that project alone:
    budgets: {helpdesk: "0.05", research: "2"}
    steps:
      - route: {project: helpdesk, action_result_id: label, needs: {tier: small}, input_tokens: 1000, max_output_tokens: 0}
        gives: {status: run, selected: {item: tiny}, estimate_usd: "0.0005"}
      - route: {project: helpdesk, action_result_id: reply, needs: {tier: medium, tools: true}, input_tokens: 5000, max_output_tokens: 0}
        gives: {status: run, selected: {item: middle}, estimate_usd: "0.01"}
      - route: {project: helpdesk, action_result_id: digest, needs: {tier: small}, input_tokens: 30000, max_output_tokens: 0}
        as: digest
        http: 202
        gives: {status: paused, selected: null, waiting: {item: middle, budget: main}, estimate_usd: "0.06"}
      - route: {project: helpdesk, action_result_id: patch, model: top, input_tokens: 2000, max_output_tokens: 0}
        because: small work does not queue behind large work
        gives: {status: run, strategy: direct, estimate_usd: "0.02"}
      - {route: {project: helpdesk, action_result_id: typo, model: tpo}, http: 422, gives: {status: rejected, code: unknown_model}}
      - route: {project: research, action_result_id: survey, needs: {tier: large}, input_tokens: 150000, max_output_tokens: 0}
        gives: {status: run, selected: {item: top}, estimate_usd: "1.5"}
      - route: {project: research, action_result_id: sequel, needs: {tier: large}, input_tokens: 150000, max_output_tokens: 0}
        as: sequel
        gives: {status: paused, estimate_usd: "1.5"}
      - {put: /v1/projects/research/budgets/main, body: {cap_usd: "3"}}
      - {get: /v1/decisions/<sequel>, soon: true, gives: {status: run, selected: {item: top}}}
      - {get: /v1/decisions/<digest>, gives: {status: paused}}
      - {get: /v1/projects/helpdesk/budgets/main, gives: {held_usd: "0.0305", spent_usd: "0"}}
      - {get: /v1/projects/research/budgets/main, gives: {held_usd: "3"}}

  requests that arrive together are admitted up to the cap and no further:
    budgets: {crowd: "1.2"}
    steps:
      - route: {project: crowd, model: top, input_tokens: 10000, max_output_tokens: 0}
        times: 48
        together: true
        shares: {field: status, counts: {run: 12, paused: 36}}
      - {get: /v1/projects/crowd/budgets/main, gives: {held_usd: "1.2"}}

  a report books once, frees the rest of its hold and may exceed it:
    budgets: {books: "1"}
    steps:
      - {route: {project: books, model: unpriced}, http: 422, gives: {code: unpriced_model}}
      - {route: {project: books, model: top, input_tokens: 20000, max_output_tokens: 50000}, as: first, gives: {estimate_usd: "0.7"}}
      - route: {project: books, model: top, input_tokens: 50000, max_output_tokens: 0, wait: false}
        http: 422
        gives: {code: budget_exhausted}
      - {route: {project: books, model: top, input_tokens: 50000, max_output_tokens: 0}, as: second, gives: {status: paused}}
      - {settle: second, because: paused work cannot have run, body: {usage: {input_tokens: 5, output_tokens: 5}}, http: 409}
      - settle: first
        body: {usage: {input_tokens: 20000, output_tokens: 5000}}
        times: 8
        together: true
        gives: {cost_usd: "0.25"}
      - {settle: first, because: it differs from the first report, body: {usage: {input_tokens: 20000, output_tokens: 1}}, http: 409}
      - {get: /v1/decisions/<second>, soon: true, gives: {status: run}}
      - {get: /v1/projects/books/budgets/main, gives: {spent_usd: "0.25", held_usd: "0.5"}}
      - {route: {project: books, model: top, input_tokens: 500, max_output_tokens: 0}, as: third}
      - {cancel: third, times: 2, gives: {status: cancelled}}
      - {settle: second, body: {usage: {input_tokens: 80000, output_tokens: 0}}, gives: {cost_usd: "0.8"}}
      - {get: /v1/projects/books/budgets/main, gives: {spent_usd: "1.05", held_usd: "0"}}

  silence is charged at the estimate until a late report replaces it:
    budgets: {silent: "1"}
    steps:
      - {route: {project: silent, model: top, input_tokens: 30000, max_output_tokens: 0, ttl_seconds: 1}, as: quiet}
      - {get: /v1/decisions/<quiet>, soon: true, gives: {status: expired}}
      - {get: /v1/projects/silent/budgets/main, gives: {spent_usd: "0.3", held_usd: "0"}}
      - {settle: quiet, body: {usage: {input_tokens: 4000, output_tokens: 0}}, gives: {status: settled}}
      - {get: /v1/projects/silent/budgets/main, gives: {spent_usd: "0.04", held_usd: "0"}}
