# yaml-language-server: $schema=../config.schema.json
# At most 20 a day in all, and at most 5 of that on the large model. The prices are examples: use your own.
upstreams:
  hosted: {base_url: "https://api.openai.com/v1", api_key_env: OPENAI_API_KEY, audit_key_env: OPENAI_AUDIT_KEY}
prices:
  - {model: "*-mini", input: 0.25, output: 2}
  - {model: "*moderation*", input: 0, output: 0}
  - {model: "gpt-*", input: 1.25, output: 10}
audit:
  budget: {calls_per_day: 50000, tokens_per_day: 20000000, money_per_day: 20}
  reasoning:
    scorer: {kind: moderation, upstream: hosted, model: omni-moderation-latest}
policies:
  - name: small-models
    match: {model: "*-mini"}
    audit: {sample_rate: 0.2}
  - name: large-models
    match: {model: "gpt-*"}
    audit:
      budget: {money_per_day: 5}
      formats: {candidates: 16}
      reasoning: {sample_share: 0.25}
