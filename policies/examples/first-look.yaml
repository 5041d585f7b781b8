# yaml-language-server: $schema=../config.schema.json
# A quick first verdict on a staging system: sample everything, and spend a small budget at once.
upstreams:
  hosted: {base_url: "https://api.openai.com/v1", api_key_env: OPENAI_API_KEY}
audit:
  sample_rate: 1
  budget: {calls_per_minute: 600, calls_per_day: 3000, pace: false}
  reasoning:
    scorer: {kind: moderation, upstream: hosted}
