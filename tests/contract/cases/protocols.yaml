# The gateway's doors, and translation between protocols.
anchors:
  - &a {base_url: <providers>/a/v1, api_key_env: LOCAL_API_KEY}
  - &b {base_url: <providers>/b/v1, api_key_env: LOCAL_API_KEY}
  - &c {base_url: <providers>/c/v1, api_key_env: LOCAL_API_KEY}
  - &price {input: 3, output: 15}
  - &busy {status: 503, json: {error: {message: The server is busy., type: server_error}}}
  - &question [{role: user, content: Name a colour.}]
  - &schema {type: object, properties: {path: {type: string}}, required: [path]}
  - &briefly
    model: auto
    max_tokens: 50
    messages: [{role: system, content: Be brief.}, {role: user, content: Name a colour.}]
  - &chat-tool {type: function, function: {name: read, description: Read a file., parameters: *schema}}
  - &chat-ok
    json:
      id: chatcmpl-1
      object: chat.completion
      created: 1
      model: upstream
      choices: [{index: 0, message: {role: assistant, content: Teal.}, finish_reason: stop}]
      usage: {prompt_tokens: 100, completion_tokens: 10, total_tokens: 110}
  - &chunk {id: chatcmpl-1, object: chat.completion.chunk, created: 1, model: upstream}
  - &version {anthropic-version: "2023-06-01"}
  - &ask {model: auto, max_tokens: 50, messages: *question}
  - &tool {name: read, description: Read a file., input_schema: *schema}
  - &message
    id: msg_1
    type: message
    role: assistant
    model: upstream
    content: [{type: text, text: Teal.}]
    stop_reason: end_turn
    stop_sequence: null
    usage: {input_tokens: 100, output_tokens: 10}
  - &message-ok {json: *message}
  - &opening {<<: *message, content: [], stop_reason: null, usage: {input_tokens: 100, output_tokens: 1}}
  - &block {type: content_block_start, index: 0, content_block: {type: text, text: ""}}
  - &delta {type: content_block_delta, index: 0, delta: {type: text_delta, text: Teal.}}
  - &block-end {type: content_block_stop, index: 0}
  - &ending {type: message_delta, delta: {stop_reason: end_turn, stop_sequence: null}, usage: {output_tokens: 10}}
  - &function {type: function, name: read, description: Read a file., parameters: *schema, strict: false}
  - &response
    id: resp_1
    object: response
    created_at: 1
    model: upstream
    status: completed
    error: null
    incomplete_details: null
    parallel_tool_calls: true
    tool_choice: auto
    tools: []
    output:
      - id: msg_1
        type: message
        role: assistant
        status: completed
        content: [{type: output_text, text: Teal., annotations: []}]
    usage:
      input_tokens: 100
      input_tokens_details: {cached_tokens: 0, cache_write_tokens: 0}
      output_tokens: 10
      output_tokens_details: {reasoning_tokens: 0}
      total_tokens: 110

scenarios:
  a Messages request passes through to a Messages provider, streamed or not, with the key in x-api-key:
    replies:
      a:
        - {json: {<<: *message, novelty: kept}}
        - events:
            - {type: message_start, message: *opening}
            - *block
            - {type: novelty}
            - *delta
            - *block-end
            - *ending
            - {type: message_stop}
    policy:
      providers: [{<<: *a, id: door-m, protocol: messages, cache: "off"}]
      items: [{id: door-m1, provider: door-m, model: real-name, price: *price}]
    steps:
      - {post: /v1/keys, body: {name: messages-door}, keep: {k: key}, http: 201}
      - post: /v1/messages
        headers: &own-key {<<: *version, x-api-key: <k>, Authorization: null}
        body: {<<: *ask, novelty: sent}
        as: call
        gives: {type: message, model: auto, content.0.text: Teal., novelty: kept}
        sent:
          a.0.path: /v1/messages
          a.0.headers.x-api-key: <provider_key>
          a.0.headers: "!<k>"
          a.0.body.model: real-name
          a.0.body.messages: *question
          a.0.body.novelty: sent
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00045"}}
      - post: /v1/messages
        headers: *own-key
        body: {<<: *ask, stream: true}
        as: call
        gives: {events.0.message.model: auto, events: "~Teal.", stream: "~event: novelty", events.-1.type: message_stop}
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00045"}}

  a Responses request passes through to a provider that lists Responses, even in second place:
    replies: {a: [{json: {<<: *response, novelty: kept}}]}
    policy:
      providers: [{<<: *a, id: door-r, protocol: [chat, responses]}]
      items: [{id: door-r1, provider: door-r, model: real-name, price: *price}]
    steps:
      - post: /v1/responses
        body: {model: auto, max_output_tokens: 50, input: Name a colour., novelty: sent, routing: {task: paint}}
        as: call
        gives: {object: response, model: auto, output.0.content.0.text: Teal., novelty: kept}
        sent:
          a.0.path: /v1/responses
          a.0.headers.authorization: Bearer <provider_key>
          a.0.body.model: real-name
          a.0.body.input: Name a colour.
          a.0.body.novelty: sent
          a.0.body.routing: "(absent)"
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00045"}}

  embeddings are served by an embedding item and paid for by their input:
    replies:
      a:
        - &vectors
          json:
            object: list
            model: embed-small
            usage: {prompt_tokens: 8, total_tokens: 8}
            data:
              - {object: embedding, index: 0, embedding: [0.5, -0.25]}
              - {object: embedding, index: 1, embedding: [0.125, 1.0]}
    policy:
      providers: [{<<: *a, id: door-e}]
      items: [{id: door-e1, provider: door-e, model: embed-small, category: embedding, price: {input: 2, output: 0}}]
    steps:
      - post: /v1/embeddings
        body: {model: door-e1, input: [a red door, a teal door], encoding_format: float}
        as: call
        gives: {data.0.embedding: [0.5, -0.25], data.1.index: 1, usage.prompt_tokens: 8}
        sent:
          a.0.path: /v1/embeddings
          a.0.headers.authorization: Bearer <provider_key>
          a.0.body.model: embed-small
          a.0.body.input: [a red door, a teal door]
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.000016"}}

  an embedding falls back only to the same model, even where another is all that is left:
    replies: {a: [*busy], b: [*vectors], c: [*vectors, *busy]}
    policy:
      providers: [{<<: *a, id: vec-a}, {<<: *b, id: vec-b}, {<<: *c, id: vec-c}]
      items:
        - {id: vec-east, provider: vec-a, model: embed-small, category: embedding, order: 0}
        - {id: vec-other, provider: vec-b, model: embed-large, category: embedding, order: 1}
        - {id: vec-west, provider: vec-c, model: embed-small, category: embedding, order: 2}
    steps:
      - post: /v1/embeddings
        body: &embed {model: embed-small, input: [a red door, a teal door]}
        calls: {a: 1, b: 0, c: 1}
      - {post: /v1/embeddings, body: *embed, http: 502, calls: {b: 0}}

  counting tokens is free, works under a spent budget and is no decision:
    replies: {a: [*chat-ok]}
    policy: {providers: [{<<: *a, id: count-a}], items: [{id: count-1, provider: count-a, price: *price}]}
    steps:
      - {put: /v1/projects/counting, body: {}}
      - {put: /v1/projects/counting/budgets/all, body: {cap_usd: "0"}}
      - post: /v1/messages/count_tokens
        headers: {<<: *version, X-Routing-Project: counting}
        body: {model: count-1, messages: *question}
        gives: {input_tokens: "1..100"}
        calls: {a: 0}
      - {get: "/v1/decisions?project=counting", after: 1, gives: {data: []}}
      - {get: /v1/projects/counting/budgets/all, gives: {spent_usd: "0", held_usd: "0"}}

  a model is described in OpenAI's shape, or in Anthropic's to Anthropic's clients, and an unknown path is a 404:
    policy: {providers: [{<<: *a, id: listed}], items: [{id: listed-1, provider: listed, name: Listed One}]}
    steps:
      - {get: /v1/models/auto, gives: {id: auto, object: model}}
      - {get: /v1/models/auto, headers: *version, gives: {id: auto, type: model, display_name: Auto}}
      - {get: /v1/models, headers: *version, gives: {data.0.id: auto, data.1.display_name: Listed One, has_more: false}}
      - {get: /v1/models/unlisted, http: 404}
      - {post: /v1/nonesuch, body: {}, http: 404, gives: {error: "~message"}}

  a chat request is served by a Messages provider:
    replies: {a: [*message-ok]}
    policy:
      providers: [{<<: *a, id: to-m, protocol: messages}]
      items: [{id: to-m1, provider: to-m, model: real-name, price: *price}]
    steps:
      - post: /v1/chat/completions
        body: *briefly
        as: call
        gives:
          object: chat.completion
          model: auto
          choices.0.message.content: Teal.
          choices.0.finish_reason: stop
          usage.prompt_tokens: 100
          usage.completion_tokens: 10
        sent:
          a.0.path: /v1/messages
          a.0.headers.x-api-key: <provider_key>
          a.0.headers.anthropic-version: "~20"
          a.0.body.model: real-name
          a.0.body.max_tokens: 50
          a.0.body.system: "~Be brief."
          a.0.body.messages: "#1"
          a.0.body.messages.0.content: "~Name a colour."
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00045"}}

  a chat request is served by a Responses provider:
    replies: {a: [{json: *response}]}
    policy:
      providers: [{<<: *a, id: to-r, protocol: responses}]
      items: [{id: to-r1, provider: to-r, model: real-name, price: *price}]
    steps:
      - post: /v1/chat/completions
        body: *briefly
        as: call
        gives:
          object: chat.completion
          model: auto
          choices.0.message.content: Teal.
          choices.0.finish_reason: stop
          usage.prompt_tokens: 100
          usage.completion_tokens: 10
        sent:
          a.0.path: /v1/responses
          a.0.headers.authorization: Bearer <provider_key>
          a.0.body.model: real-name
          a.0.body.max_output_tokens: 50
          a.0.body.messages: "(absent)"
          a.0.body: "~Be brief."
          a.0.body.input: "~Name a colour."
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00045"}}

  a chat request is served by a Gemini provider, whose thoughts count as output:
    replies:
      a:
        - json:
            candidates: [{index: 0, content: {role: model, parts: [{text: Teal.}]}, finishReason: STOP}]
            modelVersion: real-name
            responseId: r1
            usageMetadata: {promptTokenCount: 100, candidatesTokenCount: 2, thoughtsTokenCount: 8, totalTokenCount: 110}
    policy:
      providers: [{<<: *a, id: to-g, protocol: gemini, base_url: <providers>/a/v1beta}]
      items: [{id: to-g1, provider: to-g, model: real-name, price: *price}]
    steps:
      - post: /v1/chat/completions
        body: *briefly
        as: call
        gives:
          object: chat.completion
          model: auto
          choices.0.message.content: Teal.
          choices.0.finish_reason: stop
          usage.prompt_tokens: 100
          usage.completion_tokens: 10
        sent:
          a.0.path: "/v1beta/models/real-name:generateContent"
          a.0.headers.x-goog-api-key: <provider_key>
          a.0.body.generationConfig.maxOutputTokens: 50
          a.0.body.systemInstruction: "~Be brief."
          a.0.body.contents: "#1"
          a.0.body.contents.0.parts: [{text: Name a colour.}]
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00045"}}

  a spent budget and a bad key, the caller's or the provider's, are told in Anthropic's envelope:
    replies:
      a:
        - status: 401
          json: {error: {message: Incorrect API key provided., type: invalid_request_error, code: invalid_api_key}}
    policy: {providers: [{<<: *a, id: told-a}], items: [{id: told-1, provider: told-a, price: *price}]}
    steps:
      - {put: /v1/projects/told, body: {}}
      - {put: /v1/projects/told/budgets/pocket-money, body: {cap_usd: "0"}}
      - post: /v1/messages
        headers: *version
        body: {<<: *ask, routing: {project: told}}
        http: 402
        gives: {type: error, error.type: billing_error, error.message: "~pocket-money"}
        calls: {a: 0}
      - post: /v1/messages
        headers: {<<: *version, x-api-key: not-a-key, Authorization: null}
        body: *ask
        http: 401
        gives: {type: error, error.type: authentication_error}
        calls: {a: 0}
      - {post: /v1/messages, headers: *version, body: *ask, http: 502, gives: {type: error, error.type: api_error}}

  a hosted tool that cannot be carried is a 422 that names it, unless a provider drops it:
    replies: {a: [*chat-ok], b: [*chat-ok]}
    policy:
      providers: [{<<: *a, id: hosted-a}, {<<: *b, id: hosted-b, drop: [web_search]}]
      items:
        - {id: hosted-1, provider: hosted-a, capabilities: [tools]}
        - {id: hosted-2, provider: hosted-b, capabilities: [tools]}
    steps:
      - post: /v1/responses
        body: &search
          model: hosted-1
          max_output_tokens: 50
          input: Name a colour.
          tools: [{type: web_search}, *function]
        http: 422
        gives: {error.message: "~web_search"}
        calls: {a: 0, b: 0}
      - post: /v1/responses
        body: {<<: *search, model: auto}
        gives: {output.0.content.0.text: Teal.}
        calls: {a: 0, b: 1}
        sent: {b.0.body: "!web_search", b.0.body.tools: "#1", b.0.body.tools.0.function.name: read}

  a thinking block goes back to the provider that signed it, and is left out for the fallback:
    replies:
      a:
        - json:
            <<: *message
            stop_reason: tool_use
            content:
              - &thought
                type: thinking
                thinking: The file will say.
                signature: EqQBCkYIBxgCKkBzaWduZWQtYnktdGhlLWZpcnN0
              - {type: text, text: Let me look.}
              - {type: tool_use, id: toolu_01, name: read, input: {path: colour.txt}}
        - *message-ok
        - {status: 503, json: {type: error, error: {type: api_error, message: Unavailable}}}
      b:
        - json: *message
          if_contains: signature
          then:
            status: 400
            json:
              type: error
              error:
                type: invalid_request_error
                message: "messages.1.content.0: Invalid `signature` in `thinking` block"
    policy:
      providers:
        - {<<: *a, id: signed-a, protocol: messages, cache: "off"}
        - {<<: *b, id: signed-b, protocol: messages, cache: "off"}
      items:
        - {id: signed-1, provider: signed-a, capabilities: [tools, reasoning], price: {input: 30, output: 150}}
        - {id: signed-2, provider: signed-b, capabilities: [tools, reasoning], price: *price}
      rules: [{id: r, condition: {}, target: {model: signed-1, fallbacks: [signed-2], allowReasoning: true}}]
    steps:
      - post: /v1/messages
        headers: *version
        body: &thinking {<<: *ask, max_tokens: 4000, thinking: {type: adaptive}, tools: [*tool]}
        keep: {signed: content.0.signature, use: content.2.id}
        gives: {content.0.type: thinking, stop_reason: tool_use}
      - post: /v1/messages
        headers: *version
        body: &second-turn
          <<: *thinking
          messages:
            - {role: user, content: Name a colour.}
            - role: assistant
              content:
                - {<<: *thought, signature: <signed>}
                - {type: text, text: Let me look.}
                - {type: tool_use, id: <use>, name: read, input: {path: colour.txt}}
            - {role: user, content: [{type: tool_result, tool_use_id: <use>, content: It says teal.}]}
        calls: {a: 1, b: 0}
        sent: {a.0.body.messages.1.content.0: *thought}
      - post: /v1/messages
        headers: *version
        body: *second-turn
        as: call
        gives: {content.0.text: Teal.}
        calls: {a: 1, b: 1}
        sent:
          b.0.body.messages: "!thinking"
          b.0.body.messages.1: "~Let me look."
          b.0.body.messages.1.content.-1.input: {path: colour.txt}
          b.0.body.messages.2: "~It says teal."
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00045"}}

  text and parallel calls from a Responses history become one assistant message, followed by the results:
    replies: {a: [*chat-ok]}
    policy:
      providers: [{<<: *a, id: parallel-a}]
      items: [{id: parallel-1, provider: parallel-a, capabilities: [tools]}]
    steps:
      - post: /v1/responses
        body:
          model: auto
          max_output_tokens: 50
          tools: [*function]
          input:
            - {type: message, role: user, content: [{type: input_text, text: Compare the two files.}]}
            - {type: message, role: assistant, content: [{type: output_text, text: I will read both.}]}
            - {type: function_call, call_id: callone01, name: read, arguments: "{\"path\": \"one.txt\"}"}
            - {type: function_call, call_id: calltwo02, name: read, arguments: "{\"path\": \"two.txt\"}"}
            - {type: function_call_output, call_id: callone01, output: It says red.}
            - {type: function_call_output, call_id: calltwo02, output: It says teal.}
        gives: {status: completed, output.0.content.0.text: Teal.}
        sent:
          a.0.body.messages: "#4"
          a.0.body.messages.1.role: assistant
          a.0.body.messages.1.content: "~I will read both."
          a.0.body.messages.1.tool_calls.0.id: callone01
          a.0.body.messages.1.tool_calls.1.id: calltwo02
          a.0.body.messages.1.tool_calls.1.function.arguments: "~two.txt"
          a.0.body.messages.2.tool_call_id: callone01
          a.0.body.messages.2.content: "~It says red."
          a.0.body.messages.3.tool_call_id: calltwo02
          a.0.body.messages.3.role: tool

  a chat caller's cache marks arrive in place, streamed or not, and the write and the read are priced:
    replies:
      a:
        - json:
            <<: *message
            usage: {input_tokens: 10, cache_creation_input_tokens: 2000, cache_read_input_tokens: 0, output_tokens: 10}
        - events:
            - type: message_start
              message:
                <<: *opening
                usage:
                  input_tokens: 10
                  cache_creation_input_tokens: 0
                  cache_read_input_tokens: 2000
                  output_tokens: 1
            - *block
            - *delta
            - *block-end
            - *ending
            - {type: message_stop}
    policy:
      providers: [{<<: *a, id: marks-a, protocol: messages}]
      items:
        - id: marks-1
          provider: marks-a
          capabilities: [tools]
          price: {<<: *price, cache_read: 0.3, cache_write: 3.75}
    steps:
      - post: /v1/chat/completions
        body: &marked
          <<: *briefly
          tools:
            - {type: function, function: {name: list, description: List a folder., parameters: *schema}}
            - {<<: *chat-tool, cache_control: &mark {type: ephemeral}}
          messages:
            - {role: system, content: [{type: text, text: Be brief., cache_control: *mark}]}
            - {role: user, content: Name a colour.}
        as: call
        sent:
          a.0.body.system.0.cache_control: *mark
          a.0.body.tools.1.cache_control: *mark
          a.0.body.tools.0: "!ephemeral"
          a.0.body.messages: "!ephemeral"
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00768"}}
      - post: /v1/chat/completions
        body: {<<: *marked, stream: true, stream_options: {include_usage: true}}
        as: call
        sent:
          a.0.body.system.0.cache_control: *mark
          a.0.body.tools.1.cache_control: *mark
          a.0.body.tools.0: "!ephemeral"
          a.0.body.messages: "!ephemeral"
        gives:
          stream: "~Teal."
          events.-1.usage.prompt_tokens: 2010
          events.-1.usage.prompt_tokens_details.cached_tokens: 2000
      - {get: /v1/decisions/<call>, soon: true, gives: {settlement.cost_usd: "0.00078"}}

  a caller's beta flags are sent with the provider's, each once, and are not kept for the next caller:
    replies: {a: [*message-ok]}
    policy:
      providers: [{<<: *a, id: beta-a, protocol: messages, headers: {anthropic-beta: flag-c}}]
      items: [{id: beta-1, provider: beta-a}]
    steps:
      - post: /v1/messages
        headers: {<<: *version, anthropic-beta: "flag-a,flag-b"}
        body: {<<: *ask, context_management: &edits {edits: [{type: clear_tool_uses_20250919}]}}
        calls: {a: 1}
        sent:
          a.0.body.context_management: *edits
          a.0.headers: "~flag-c"
          a.0.headers.anthropic-beta: "~flag-a"
          a.-1.headers.anthropic-beta: "~flag-b"
      - {post: /v1/messages, headers: *version, body: *ask, sent: {a.0.headers.anthropic-beta: flag-c}}
      - post: /v1/messages
        headers: {<<: *version, anthropic-beta: flag-c}
        body: *ask
        sent: {a.0.headers.anthropic-beta: flag-c}

  empty text beside a tool call is left out for a Messages provider, and nothing is put in its place:
    replies: {a: [*message-ok]}
    policy:
      providers: [{<<: *a, id: blank-a, protocol: messages, cache: "off"}]
      items: [{id: blank-1, provider: blank-a, capabilities: [tools]}]
    steps:
      - post: /v1/messages
        headers: *version
        body:
          <<: *ask
          tools: [*tool]
          messages:
            - {role: user, content: Name a colour.}
            - role: assistant
              content:
                - {type: text, text: ""}
                - &use {type: tool_use, id: call_01, name: read, input: {path: colour.txt}}
            - {role: user, content: [{type: tool_result, tool_use_id: call_01, content: It says teal.}]}
        sent: {a.0.body.messages.1.content: [*use], a.0.body.messages.2.content.0.tool_use_id: call_01}
      - post: /v1/chat/completions
        body:
          <<: *ask
          tools: [*chat-tool]
          messages:
            - {role: user, content: Name a colour.}
            - role: assistant
              content: ""
              tool_calls:
                - {id: call_01, type: function, function: {name: read, arguments: "{\"path\": \"colour.txt\"}"}}
            - {role: tool, tool_call_id: call_01, content: It says teal.}
        sent: {a.0.body.messages.1.content: [*use], a.0.body.messages.2.content.0.tool_use_id: call_01}

  a Messages stream made from chat opens with an estimate of the input and closes with the true counts:
    replies:
      a:
        - events:
            - {<<: *chunk, choices: [{index: 0, delta: {role: assistant, content: Teal.}, finish_reason: null}]}
            - {<<: *chunk, choices: [{index: 0, delta: {}, finish_reason: stop}]}
            - <<: *chunk
              choices: []
              usage:
                prompt_tokens: 1000
                prompt_tokens_details: {cached_tokens: 800}
                completion_tokens: 5
                total_tokens: 1005
            - "data: [DONE]"
    policy:
      providers: [{<<: *a, id: counts-a}]
      items: [{id: counts-1, provider: counts-a, price: {<<: *price, cache_read: 0.3}}]
    steps:
      - post: /v1/messages
        headers: *version
        body: {<<: *ask, stream: true}
        as: call
        sent: {a.0.body.stream_options.include_usage: true}
        gives:
          stream: "~event: message_start"
          events.0.message.usage.input_tokens: "1..1000"
          events: "~Teal."
          events.-2.delta.stop_reason: end_turn
          events.-2.usage.input_tokens: 200
          events.-2.usage.cache_read_input_tokens: 800
          events.-2.usage.output_tokens: 5
          events.-1.type: message_stop
      - get: /v1/decisions/<call>
        soon: true
        gives: {settlement.usage.input_tokens: 1000, settlement.cost_usd: "0.000915"}
