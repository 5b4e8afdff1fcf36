# A rollout runs to each of its endings.
anchors:
  - &hi {model: auto, user: rollout-<n>, messages: [{role: user, content: Hi}]}
  - &fine
    json:
      id: chatcmpl-1
      object: chat.completion
      model: upstream
      choices: [{index: 0, message: {role: assistant, content: Hello}, finish_reason: stop}]
      usage: {prompt_tokens: 10, completion_tokens: 2, total_tokens: 12}
  - &broken {status: 500, json: {error: {message: Something broke.}}}

catalog:
  providers:
    - {id: rollout-a, base_url: <providers>/a/v1}
    - {id: rollout-b, base_url: <providers>/b/v1}
  items:
    - {id: rollout-proven, provider: rollout-a}
    - {id: rollout-sound, provider: rollout-a}
    - {id: rollout-shaky, provider: rollout-b}
    - {id: rollout-desk, provider: system, target: {model: rollout-proven}}

scenarios:
  a new model that fails is rolled back by itself, and no caller notices:
    replies:
      a: [*fine]
      # Every other call fails, so that the item stays in service.
      b: [*fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken,
          *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken,
          *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken,
          *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken,
          *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken,
          *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken,
          *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken,
          *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken, *fine, *broken]
    policy:
      rules: [{id: failing, target: {model: rollout-proven}}]
    steps:
      - post: /v1/rollouts
        body: &plan {rule: failing, target: {model: rollout-shaky, fallbacks: [rollout-proven]}, steps: [50]}
        http: 201
        gives: {status: running, percent: 50, why: ~no data}
        as: r
      - {post: /v1/rollouts, body: *plan, http: 409}
      - {post: /v1/chat/completions, body: *hi, times: 120}
      - {get: /v1/rollouts/<r>, soon: true, gives: {status: rolled_back, why: ~error rate}}
      - {route: {user_id: rollout-<n>}, after: 1, times: 20, gives: {selected.item: rollout-proven, rollout: null}}

  a sound one climbs its steps, and becomes the target of the rule:
    replies: {a: [*fine]}
    policy:
      rules: [{id: climbing, target: {model: rollout-proven}}]
    steps:
      - post: /v1/rollouts
        body: {rule: climbing, target: {model: rollout-sound}, steps: [30, 60], step_seconds: 1, min_calls: 4}
        as: r
      - route: {user_id: rollout-<n>, dry_run: true}
        times: 100
        gives: {rollout.id: <r>}
        shares: {field: rollout.arm, counts: {candidate: [10, 52], control: [48, 90]}}
      - {post: /v1/chat/completions, body: *hi, times: 60}
      - {get: /v1/rollouts/<r>, soon: true, gives: {percent: 60..100}}
      - {post: /v1/chat/completions, body: *hi, after: 1, times: 25}
      - {get: /v1/rollouts/<r>, soon: true, gives: {status: promoted, events: "#3"}}
      - {get: /v1/policy, gives: {rules.0.target.model: rollout-sound}}

  usage and feedback from a service are evidence, and it can be ended by hand:
    steps:
      - {post: /v1/rollouts, body: &all {virtual_model: rollout-desk, target: {model: rollout-sound}, steps: [100]}, as: r}
      - {route: {model: rollout-desk}, gives: {rollout: {id: <r>, arm: candidate}}, as: d}
      - {settle: d, body: {usage: {input_tokens: 5, output_tokens: 5}}}
      - {post: /v1/decisions/<d>/feedback, body: {score: 0.5}}
      - {get: /v1/rollouts/<r>, soon: true, gives: {arms.candidate: {calls: 1, errors: 0, score: {mean: 0.5}}}}
      - {post: /v1/rollouts/<r>/stop, gives: {status: stopped}}
      - {route: {model: rollout-desk}, gives: {selected.item: rollout-proven}}
      - {post: /v1/rollouts, body: *all, as: again}
      - {post: /v1/rollouts/<again>/promote, gives: {status: promoted}}
      - {route: {model: rollout-desk}, gives: {selected.item: rollout-sound, rollout: null}}

  an edit to its target stops it:
    policy:
      rules: [{id: edited, target: {model: rollout-proven}}]
    steps:
      - {post: /v1/rollouts, body: {rule: edited, target: {model: rollout-sound}}, gives: {percent: 5}, as: r}
      - put: /v1/policy
        body:
          format: 1
          providers: [{id: rollout-a}]
          items: [{id: rollout-proven, provider: rollout-a}, {id: rollout-sound, provider: rollout-a}]
          rules: [{id: edited, target: {models: [rollout-proven, rollout-sound]}}]
      - {get: /v1/rollouts/<r>, gives: {status: stopped, why: ~edited}}
