# Providers that fail or stray.
anchors:
  - &a {base_url: <providers>/a/v1, api_key_env: LOCAL_API_KEY}
  - &b {base_url: <providers>/b/v1, api_key_env: LOCAL_API_KEY}
  - &c {base_url: <providers>/c/v1, api_key_env: LOCAL_API_KEY}
  - &hi {model: auto, max_tokens: 50, messages: [{role: user, content: Name a colour.}]}
  - &usage {prompt_tokens: 100, completion_tokens: 10, total_tokens: 110}
  - &answer
    id: chatcmpl-1
    object: chat.completion
    created: 1
    model: upstream
    usage: *usage
    choices: [{index: 0, message: {role: assistant, content: Teal.}, finish_reason: stop}]
  - &chunk {id: chatcmpl-1, object: chat.completion.chunk, created: 1, model: upstream}
  - &role {<<: *chunk, choices: [{index: 0, delta: {role: assistant, content: ""}, finish_reason: null}]}
  - &word {<<: *chunk, choices: [{index: 0, delta: {content: Teal.}, finish_reason: null}]}
  - &stop {<<: *chunk, choices: [{index: 0, delta: {}, finish_reason: stop}]}
  - &ok {json: *answer}
  - &streamed {events: [*role, *word, *stop, {<<: *chunk, choices: [], usage: *usage}, "data: [DONE]"]}
  - &busy {status: 503, json: {error: {message: The server is busy., type: server_error}}}

scenarios:
  a 200 with no choice is a failure, and the fallback answers:
    replies: {a: [{json: {<<: *answer, choices: []}}], b: [*ok]}
    policy:
      providers: [{<<: *a, id: empty-a}, {<<: *b, id: empty-b}]
      items: [{id: empty-1, provider: empty-a}, {id: empty-2, provider: empty-b}]
      rules: [{id: r, condition: {}, target: {model: empty-1, fallbacks: [empty-2]}}]
    steps:
      - {post: /v1/chat/completions, body: *hi, gives: {choices.0.message.content: Teal.}, calls: {a: 1, b: 1}}

  half an answer that finishes with an error is not passed on:
    replies:
      a:
        - json:
            <<: *answer
            choices: [{index: 0, message: {role: assistant, content: One colour is}, finish_reason: error}]
      b: [*ok]
    policy:
      providers: [{<<: *a, id: half-a}, {<<: *b, id: half-b}]
      items: [{id: half-1, provider: half-a}, {id: half-2, provider: half-b}]
      rules: [{id: r, condition: {}, target: {model: half-1, fallbacks: [half-2]}}]
    steps:
      - {post: /v1/chat/completions, body: *hi, gives: {choices.0.message.content: Teal.}, calls: {a: 1, b: 1}}
      - {post: /v1/chat/completions, body: {<<: *hi, model: half-1}, http: 502, calls: {b: 0}}

  a stream that has given only its role when it ends or fails still fails over:
    replies:
      a: [{events: [*role]}, {events: [*role, {error: {message: The worker died., type: server_error}}]}]
      b: [*streamed]
    policy:
      providers: [{<<: *a, id: role-a}, {<<: *b, id: role-b}]
      items: [{id: role-1, provider: role-a}, {id: role-2, provider: role-b}]
      rules: [{id: r, condition: {}, target: {model: role-1, fallbacks: [role-2]}}]
    steps:
      - post: /v1/chat/completions
        body: {<<: *hi, stream: true}
        gives: {stream: "~Teal.", events.-1.error: "(absent)"}
        calls: {a: 1, b: 1}
      - post: /v1/chat/completions
        body: {<<: *hi, stream: true}
        gives: {stream: "~Teal.", events.-1.error: "(absent)"}
        calls: {a: 1, b: 1}

  a provider that refuses stream_options is spared it by drop, and its usage is still booked:
    replies:
      a:
        - events: [*role, *word, {<<: *stop, usage: *usage}, "data: [DONE]"]
          if_contains: stream_options
          then:
            status: 422
            json: {detail: [{type: extra_forbidden, loc: [body, stream_options], msg: Extra inputs are not permitted}]}
    policy:
      providers: [{<<: *a, id: strict-a, drop: [stream_options]}]
      items: [{id: strict-1, provider: strict-a, price: {input: 1, output: 2}}]
    steps:
      - post: /v1/chat/completions
        body: {<<: *hi, stream: true}
        as: call
        gives: {stream: "~Teal.", events.-1.error: "(absent)"}
        calls: {a: 1}
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00012"}}
      - post: /v1/chat/completions
        body: {<<: *hi, stream: true, stream_options: {include_usage: true}}
        gives: {stream: "~Teal.", events.-1.error: "(absent)", events.-1.usage.prompt_tokens: 100}

  no effort is added to a request that has switched thinking off:
    replies:
      a:
        - json: *answer
          if_contains: reasoning_effort
          then:
            status: 400
            json: {error: {message: Thinking cannot be disabled while an effort is set., type: invalid_request_error}}
        - *ok
    policy: {providers: [{<<: *a, id: think-a}], items: [{id: think-1, provider: think-a, capabilities: [reasoning]}]}
    steps:
      - post: /v1/chat/completions
        body: {<<: *hi, model: think-1, thinking: {type: disabled}}
        gives: {choices.0.message.content: Teal.}
        calls: {a: 1}
        sent: {a.0.body.thinking: {type: disabled}}
      - post: /v1/chat/completions
        body: {<<: *hi, model: think-1}
        gives: {choices.0.message.content: Teal.}
        sent: {a.0.body.reasoning_effort: medium}

  cache hits named directly under usage are priced as cache reads:
    replies:
      a:
        - json:
            <<: *answer
            usage:
              prompt_tokens: 1000
              completion_tokens: 10
              total_tokens: 1010
              prompt_cache_hit_tokens: 800
              prompt_cache_miss_tokens: 200
        - json:
            <<: *answer
            usage: {prompt_tokens: 1000, completion_tokens: 10, total_tokens: 1010, cached_tokens: 800}
    policy:
      providers: [{<<: *a, id: hits-a}]
      items: [{id: hits-1, provider: hits-a, price: {input: 1, output: 2, cache_read: 0.1}}]
    steps:
      - {post: /v1/chat/completions, body: *hi, as: call}
      - get: /v1/decisions/<call>
        soon: true
        gives: {settlement.usage.cache_read_tokens: 800, settlement.cost_usd: "0.0003"}
      - {post: /v1/chat/completions, body: *hi, as: call}
      - get: /v1/decisions/<call>
        soon: true
        gives: {settlement.usage.cache_read_tokens: 800, settlement.cost_usd: "0.0003"}

  an overflow in SGLang's words moves on to a larger window, past one of the same size:
    replies:
      a:
        - status: 400
          json:
            object: error
            type: BadRequestError
            param: null
            code: 400
            message: "The input (9100 tokens) is longer than the model's context length (8192 tokens)."
      b: [*ok]
      c: [*ok]
    policy:
      providers: [{<<: *a, id: long-a}, {<<: *b, id: long-b}, {<<: *c, id: long-c}]
      items:
        - {id: long-1, provider: long-a, context_window: 8192}
        - {id: long-2, provider: long-b, context_window: 8192}
        - {id: long-3, provider: long-c, context_window: 128000}
      rules: [{id: r, condition: {}, target: {model: long-1, fallbacks: [long-2, long-3]}}]
    steps:
      - {post: /v1/chat/completions, body: *hi, gives: {choices.0.message.content: Teal.}, calls: {a: 1, b: 0, c: 1}}
      - post: /v1/chat/completions
        body: {<<: *hi, model: long-1}
        http: 400
        gives: {error.code: context_length_exceeded}

  a thumbnail is sized by its pixels, and fits a small window:
    replies: {a: [*ok]}
    policy:
      providers: [{<<: *a, id: thumb-a}]
      items: [{id: thumb-1, provider: thumb-a, capabilities: [vision], context_window: 4000}]
    steps:
      - post: /v1/chat/completions
        body:
          <<: *hi
          messages:
            - role: user
              content:
                - {type: text, text: Name this colour.}
                - type: image_url
                  image_url:
                    url: "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR42mP4z8AAAAMBAQD3A0FDAAAAAElFTkSuQmCC"
        gives: {choices.0.message.content: Teal.}

  a sound stream is read though it is labelled as plain text, or has a blank label:
    replies: {a: [{<<: *streamed, headers: {Content-Type: text/plain}}, {<<: *streamed, headers: {Content-Type: ""}}]}
    policy: {providers: [{<<: *a, id: label-a}], items: [{id: label-1, provider: label-a}]}
    steps:
      - post: /v1/chat/completions
        body: {<<: *hi, stream: true}
        times: 2
        gives: {stream: "~Teal.", events.-1.error: "(absent)"}
        calls: {a: 2}

  a lone item whose connection is dropped is tried again:
    replies: {a: [{drop: true}, *ok]}
    policy: {providers: [{<<: *a, id: dropped-a, retries: 1}], items: [{id: dropped-1, provider: dropped-a}]}
    steps:
      - post: /v1/chat/completions
        body: {<<: *hi, model: dropped-1}
        gives: {choices.0.message.content: Teal.}
        calls: {a: 2}

  a lone item's single 503 is tried again, and the call is paid for once:
    replies: {a: [*busy, *ok]}
    policy:
      providers: [{<<: *a, id: lone-a, retries: 1}]
      items: [{id: lone-1, provider: lone-a, price: {input: 1, output: 2}}]
    steps:
      - {put: /v1/projects/lone, body: {}}
      - {put: /v1/projects/lone/budgets/all, body: {cap_usd: "1"}}
      - post: /v1/chat/completions
        body: {<<: *hi, routing: {project: lone}}
        gives: {choices.0.message.content: Teal.}
        calls: {a: 2}
      - {get: /v1/projects/lone/budgets/all, soon: true, gives: {spent_usd: "0.00012", held_usd: "0"}}

  a bad key that the provider reports as a 400 fails over, and no piece of the key gets out:
    replies:
      a:
        - &bad-key
          status: 400
          json:
            code: Client specified an invalid argument
            error: "Incorrect API key provided: mo***9e. You can obtain an API key from the console."
      b: [*ok]
      c: [*bad-key]
    policy:
      providers: [{<<: *a, id: badkey-a}, {<<: *b, id: badkey-b}, {<<: *c, id: badkey-c}]
      items:
        - {id: badkey-1, provider: badkey-a}
        - {id: badkey-2, provider: badkey-b}
        - {id: badkey-3, provider: badkey-c}
      rules: [{id: r, condition: {}, target: {model: badkey-1, fallbacks: [badkey-2]}}]
    steps:
      - {post: /v1/chat/completions, body: *hi, gives: {choices.0.message.content: Teal.}, calls: {a: 1, b: 1, c: 0}}
      - {post: /v1/chat/completions, body: {<<: *hi, model: badkey-3}, http: 502, gives: {error: "!***9e"}}

  the provider's message reaches a caller who named the model, less the key, but not one who asked for Auto:
    replies:
      a:
        - status: 500
          json: {error: {message: "Replica 3 ran out of memory (caller <provider_key>).", type: server_error}}
    policy: {providers: [{<<: *a, id: said-a}], items: [{id: said-1, provider: said-a}]}
    steps:
      - post: /v1/chat/completions
        body: {<<: *hi, model: said-1}
        http: 502
        gives: {error.message: "~Replica 3 ran out of memory", error: "!<provider_key>"}
      - {post: /v1/chat/completions, body: *hi, http: 502, gives: {error: "!Replica 3"}}

  a 200 that is a list, or whose choices are of the wrong type, is the provider's failure:
    replies:
      a: &misshapen
        - {json: [1, 2]}
        - {json: {<<: *answer, choices: none}}
        - {json: {<<: *answer, choices: {}}}
        - {json: {<<: *answer, choices: [Teal.]}}
      b: *misshapen
    policy:
      providers: [{<<: *a, id: odd-a}, {<<: *b, id: odd-b}]
      items:
        - {id: odd-0, provider: odd-a}
        - {id: odd-1, provider: odd-a}
        - {id: odd-2, provider: odd-a}
        - {id: odd-3, provider: odd-a}
        - {id: odd-s0, provider: odd-b}
        - {id: odd-s1, provider: odd-b}
        - {id: odd-s2, provider: odd-b}
        - {id: odd-s3, provider: odd-b}
    steps:
      - {post: /v1/chat/completions, body: {<<: *hi, model: odd-<n>}, times: 4, http: 502}
      - {post: /v1/chat/completions, body: {<<: *hi, model: odd-s<n>, stream: true}, times: 4, http: 502}

  an endless stream under a budget is cut with an error event, within a few times its hold:
    replies:
      a:
        - events: [*role]
          forever: {<<: *chunk, choices: [{index: 0, delta: {content: " and so on"}, finish_reason: null}]}
    policy:
      providers: [{<<: *a, id: endless-a}]
      items: [{id: endless-1, provider: endless-a, price: {input: 0, output: 1000}}]
    steps:
      - {put: /v1/projects/endless, body: {}}
      - {put: /v1/projects/endless/budgets/all, body: {cap_usd: "100"}}
      - post: /v1/chat/completions
        body: {<<: *hi, stream: true, max_tokens: 1000, routing: {project: endless}}
        gives: {stream: "~and so on", events.-1.error: "~message"}
        calls: {a: 1}
      - {get: /v1/projects/endless/budgets/all, soon: true, gives: {spent_usd: "1..4", held_usd: "0"}}

  a reseller's provider field does not give away the vendor of a hidden model:
    replies:
      a:
        - &resold {json: {<<: *answer, provider: Northwind}}
        - events:
            - {<<: *role, provider: Northwind}
            - {<<: *word, provider: Northwind}
            - {<<: *stop, provider: Northwind, usage: *usage}
            - "data: [DONE]"
        - *resold
    policy: {providers: [{<<: *a, id: resold-a}], items: [{id: resold-1, provider: resold-a}]}
    steps:
      - post: /v1/chat/completions
        body: *hi
        gives: {choices.0.message.content: Teal., model: auto, provider: {one_of: ["(absent)", null, "", auto, system]}}
      - post: /v1/chat/completions
        body: {<<: *hi, stream: true}
        gives: {stream: "~Teal.", events.-1.error: "(absent)", events: "!Northwind"}
      - post: /v1/chat/completions
        body: {<<: *hi, model: resold-1}
        gives: {choices.0.message.content: Teal., provider: Northwind}

  at the gateway Auto passes over an item whose provider has no address, which a route may still choose:
    replies: {a: [*ok]}
    policy:
      providers: [{id: nowhere}, {<<: *a, id: reach-a}]
      items: [{id: reach-1, provider: nowhere}, {id: reach-2, provider: reach-a}]
      rules: [{id: r, condition: {}, target: {model: reach-1}}]
    steps:
      - {post: /v1/chat/completions, body: *hi, gives: {choices.0.message.content: Teal.}, calls: {a: 1}}
      - {route: {model: auto}, gives: {selected.item: reach-1}}
