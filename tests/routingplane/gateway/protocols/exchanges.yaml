# Made-up answers in the shapes that real servers use. Each has `answer` or a stream's `events`, and what it means:
# its text, its calls, why it stopped, and its input, output and cached tokens.

openai-parallel-calls-interleaved:
  protocol: chat
  events:
    - {id: c, model: gpt-5-mini, choices: [], prompt_filter_results: [{prompt_index: 0}]}
    - {id: c, object: chat.completion.chunk, choices: [{index: 0, delta: {role: assistant, content: "Looking: 奥斯陆 🌧"}}]}
    - {choices: [{index: 0, delta: {tool_calls: [{index: 0, id: call_a, type: function, function: {name: weather, arguments: '{"ci'}}]}}]}
    - {choices: [{index: 0, delta: {tool_calls: [{index: 1, id: call_b, type: function, function: {name: weather, arguments: ""}}]}}]}
    - {choices: [{index: 0, delta: {tool_calls: [{index: 1, function: {arguments: '{"city": "Rome"}'}}]}}]}
    - {choices: [{index: 0, delta: {tool_calls: [{index: 0, function: {arguments: 'ty": "Oslo"}'}}]}}]}
    - {choices: [{index: 0, delta: {}, finish_reason: tool_calls}]}
    - {choices: [], usage: {prompt_tokens: 90, completion_tokens: 30, prompt_tokens_details: {cached_tokens: 64}}}
    - "data: [DONE]"
  means: {text: "Looking: 奥斯陆 🌧", calls: [{city: Oslo}, {city: Rome}], stop: tool, tokens: [90, 30, 64]}

openrouter-signed-reasoning:
  protocol: chat
  events:
    - ": OPENROUTER PROCESSING"
    - {provider: Anthropic, choices: [{index: 0, delta: {reasoning: "Ask the ", reasoning_details: [{type: reasoning.text, index: 0, text: "Ask the "}]}}]}
    - {choices: [{index: 0, delta: {reasoning: tool., reasoning_details: [{type: reasoning.text, index: 0, text: tool.}]}}]}
    - {choices: [{index: 0, delta: {reasoning_details: [{type: reasoning.text, index: 0, signature: c2lnbmVk}]}}]}
    - {choices: [{index: 0, delta: {tool_calls: [{index: 0, id: toolu_1, type: function, function: {name: weather, arguments: ""}}]}}]}
    - {choices: [{index: 0, delta: {}, finish_reason: tool_calls}]}
    - {choices: [{index: 0, delta: {content: ""}}], usage: {prompt_tokens: 40, completion_tokens: 12, cost: 0.0003}}
    - "data: [DONE]"
  means: {calls: [{}], stop: tool, tokens: [40, 12, 0], signature: c2lnbmVk}

moonshot-usage-inside-the-choice:
  protocol: chat
  events:
    - {choices: [{index: 0, delta: {role: assistant, reasoning_content: Hm.}}]}
    - {choices: [{index: 0, delta: {content: "One, two"}}]}
    - {choices: [{index: 0, delta: {}, finish_reason: length, usage: {prompt_tokens: 9, completion_tokens: 4, cached_tokens: 8}}]}
    - "data: [DONE]"
  means: {text: "One, two", stop: limit, tokens: [9, 4, 8]}

snowflake-no-finish-reason:
  protocol: chat
  events:
    - {choices: [{index: 0, delta: {role: assistant, content: Sleet., tool_calls: null}, finish_reason: ""}]}
    - {choices: [], usage: {prompt_tokens: 9, completion_tokens: 2}}
    - "data: [DONE]"
  means: {text: Sleet., stop: done, tokens: [9, 2, 0]}

mistral-thinking-inside-the-content:
  protocol: chat
  answer:
    model: magistral-medium
    choices:
      - index: 0
        finish_reason: stop
        message: {role: assistant, content: [{type: thinking, thinking: [{type: text, text: Hm.}]}, {type: text, text: Sleet.}]}
    usage: {prompt_tokens: 9, completion_tokens: 5, total_tokens: 14}
  means: {text: Sleet., stop: done, tokens: [9, 5, 0]}

gemini-by-chat-thinking-only-in-the-total:
  protocol: chat
  answer:
    choices:
      - index: 0
        finish_reason: stop
        message:
          role: assistant
          tool_calls: [{id: "", type: function, function: {name: weather, arguments: '{"city":"Oslo"}'}, extra_content: {google: {thought_signature: Z2VtaW5p}}}]
    usage: {prompt_tokens: 35, completion_tokens: 12, total_tokens: 109}
  means: {calls: [{city: Oslo}], stop: tool, tokens: [35, 74, 0], signature: Z2VtaW5p}

openai-reasoning-then-a-call:
  protocol: responses
  events:
    - {type: response.created, sequence_number: 0, response: {id: resp_1, model: gpt-5, status: in_progress, output: []}}
    - {type: response.output_item.added, output_index: 0, item: {type: reasoning, id: rs_1, summary: [], encrypted_content: early}}
    - {type: response.reasoning_summary_text.delta, output_index: 0, summary_index: 0, delta: First.}
    - {type: response.reasoning_summary_text.delta, output_index: 0, summary_index: 1, delta: Second.}
    - {type: response.output_item.done, output_index: 0, item: &reasoning {type: reasoning, id: rs_1, summary: [], encrypted_content: gAAAAsealed}}
    - {type: response.output_item.added, output_index: 1, item: {type: function_call, id: fc_1, call_id: call_1, name: weather, arguments: ""}}
    - {type: response.function_call_arguments.delta, output_index: 1, delta: '{"city":'}
    - {type: response.function_call_arguments.delta, output_index: 1, delta: '"Tromsø"}'}
    - {type: response.output_item.done, output_index: 1, item: &call {type: function_call, id: fc_1, call_id: call_1, name: weather, arguments: '{"city":"Tromsø"}'}}
    - {type: response.something_new, payload: [1, 2]}
    - type: response.completed
      response: {id: resp_1, status: completed, output: [*reasoning, *call], usage: {input_tokens: 2000, output_tokens: 80, input_tokens_details: {cached_tokens: 1920}}}
  means: {calls: [{city: Tromsø}], stop: tool, tokens: [2000, 80, 1920], signature: gAAAAsealed}

openrouter-responses-overlapping-items-with-no-names:
  protocol: responses
  events:
    - 'data: {"type": "response.created", "response": {"id": "gen-1", "output": []}}'
    - 'data: {"type": "response.output_item.added", "output_index": 0, "item": {"type": "reasoning", "id": "rs_1"}}'
    - 'data: {"type": "response.reasoning_text.delta", "output_index": 0, "delta": "Hm."}'
    - 'data: {"type": "response.output_item.added", "output_index": 1, "item": {"type": "message", "content": []}}'
    - 'data: {"type": "response.output_text.delta", "output_index": 1, "delta": "Sleet"}'
    - 'data: {"type": "response.output_item.done", "output_index": 0, "item": {"type": "reasoning", "id": "rs_1"}}'
    - 'data: {"type": "response.output_text.delta", "output_index": 1, "delta": " today."}'
    - 'data: {"type": "response.completed", "response": {"usage": {"input_tokens": 9, "output_tokens": 6}}}'
    - "data: [DONE]"
  means: {text: Sleet today., stop: done, tokens: [9, 6, 0]}

openai-cut-at-the-limit:
  protocol: responses
  answer:
    id: resp_2
    status: incomplete
    incomplete_details: {reason: max_output_tokens}
    output: [{type: message, id: msg_1, role: assistant, content: [{type: output_text, text: "One, two", annotations: []}]}]
    usage: {input_tokens: 9, output_tokens: 16}
  means: {text: "One, two", stop: limit, tokens: [9, 16, 0]}

anthropic-thinking-text-and-two-calls:
  protocol: messages
  events:
    - type: message_start
      message: {id: msg_1, type: message, role: assistant, model: claude-sonnet-4-6, content: [], usage: {input_tokens: 5, cache_read_input_tokens: 1000, cache_creation_input_tokens: 200, output_tokens: 1}}
    - {type: ping}
    - {type: content_block_start, index: 0, content_block: {type: thinking, thinking: "", signature: ""}}
    - {type: content_block_delta, index: 0, delta: {type: thinking_delta, thinking: Ask twice.}}
    - {type: content_block_delta, index: 0, delta: {type: signature_delta, signature: RXF1aXRl}}
    - {type: content_block_stop, index: 0}
    - {type: content_block_start, index: 1, content_block: {type: text, text: ""}}
    - {type: content_block_delta, index: 1, delta: {type: text_delta, text: "I will ask.\n"}}
    - {type: content_block_stop, index: 1}
    - {type: content_block_start, index: 2, content_block: {type: tool_use, id: toolu_1, name: weather, input: {}}}
    - {type: content_block_delta, index: 2, delta: {type: input_json_delta, partial_json: ""}}
    - {type: content_block_stop, index: 2}
    - {type: content_block_start, index: 3, content_block: {type: tool_use, id: toolu_2, name: weather, input: {}}}
    - {type: content_block_delta, index: 3, delta: {type: input_json_delta, partial_json: '{"city": "Oslo"}'}}
    - {type: content_block_stop, index: 3}
    - {type: message_delta, delta: {stop_reason: tool_use}, usage: {input_tokens: null, output_tokens: 60}}
    - {type: message_stop}
  means: {text: "I will ask.\n", calls: [{}, {city: Oslo}], stop: tool, tokens: [1205, 60, 1000], signature: RXF1aXRl}

anthropic-redacted-thinking:
  protocol: messages
  answer:
    id: msg_2
    type: message
    content: [{type: redacted_thinking, data: cmVkYWN0ZWQ=}, {type: tool_use, id: toolu_1, name: weather, input: {city: Oslo}}]
    stop_reason: tool_use
    usage: {input_tokens: 9, output_tokens: 40}
  means: {calls: [{city: Oslo}], stop: tool, tokens: [9, 40, 0], signature: cmVkYWN0ZWQ=}

anthropic-refusal:
  protocol: messages
  answer: {id: msg_3, type: message, content: [], stop_reason: refusal, usage: {input_tokens: 9, output_tokens: 1}}
  means: {stop: blocked, tokens: [9, 1, 0]}

gemini-calls-with-no-ids:
  protocol: gemini
  events:
    - {candidates: [{content: {role: model, parts: [{text: Two cities., thought: true}]}}], usageMetadata: {trafficType: ON_DEMAND}}
    - candidates: [{content: {parts: [{functionCall: {name: weather, args: {city: Oslo}}, thoughtSignature: Q2lRQg==}, {functionCall: {name: weather}}]}}]
    - candidates: [{content: {parts: [{text: ""}]}, finishReason: STOP}]
      usageMetadata: {promptTokenCount: 3000, cachedContentTokenCount: 2048, candidatesTokenCount: 20, thoughtsTokenCount: 50}
  means: {calls: [{city: Oslo}, {}], stop: tool, tokens: [3000, 70, 2048], signature: Q2lRQg==}

gemini-signature-last-on-an-empty-part:
  protocol: gemini
  events:
    - {candidates: [{content: {parts: [{text: "Sludd, "}]}}], usageMetadata: {promptTokenCount: 9}, modelVersion: gemini-3-flash}
    - {candidates: [{content: {parts: [{text: på norsk.}]}}]}
    - {candidates: [{content: {parts: [{text: "", thoughtSignature: bGFzdA==}]}, finishReason: STOP}], usageMetadata: {promptTokenCount: 9, candidatesTokenCount: 5}}
  means: {text: "Sludd, på norsk.", stop: done, tokens: [9, 5, 0]}

gemini-blocked-prompt:
  protocol: gemini
  answer: {promptFeedback: {blockReason: PROHIBITED_CONTENT}, usageMetadata: {promptTokenCount: 9}}
  means: {stop: blocked, tokens: [9, 0, 0]}

bedrock-reasoning-text-and-a-call:
  protocol: converse
  events:
    - messageStart: {role: assistant, p: abcdef}
    - contentBlockDelta: {contentBlockIndex: 0, delta: {reasoningContent: {text: Ask.}}}
    - contentBlockDelta: {contentBlockIndex: 0, delta: {reasoningContent: {signature: YmVkcm9jaw==}}}
    - contentBlockStop: {contentBlockIndex: 0}
    - contentBlockDelta: {contentBlockIndex: 1, delta: {text: Asking…}}
    - contentBlockStop: {contentBlockIndex: 1}
    - contentBlockStart: {contentBlockIndex: 2, start: {toolUse: {toolUseId: tooluse_1, name: weather}}}
    - contentBlockDelta: {contentBlockIndex: 2, delta: {toolUse: {input: '{"city": '}}}
    - contentBlockDelta: {contentBlockIndex: 2, delta: {toolUse: {input: '"Oslo"}'}}}
    - contentBlockStop: {contentBlockIndex: 2}
    - messageStop: {stopReason: tool_use}
    - metadata: {usage: {inputTokens: 5, outputTokens: 30, cacheReadInputTokens: 1024}, metrics: {latencyMs: 700}}
  means: {text: Asking…, calls: [{city: Oslo}], stop: tool, tokens: [1029, 30, 1024], signature: YmVkcm9jaw==}

bedrock-guardrail:
  protocol: converse
  answer:
    output: {message: {role: assistant, content: [{text: I cannot help with that.}]}}
    stopReason: guardrail_intervened
    usage: {inputTokens: 9, outputTokens: 7}
  means: {text: I cannot help with that., stop: blocked, tokens: [9, 7, 0]}
