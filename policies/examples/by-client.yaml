# yaml-language-server: $schema=../config.schema.json
# Three apps with three needs. The default scorer runs on the worker, so replies go to no further service.
upstreams:
  hosted: {base_url: "https://api.openai.com/v1", api_key_env: OPENAI_API_KEY}
clients:
  - {name: hr-assistant, key_env: HR_ASSISTANT_KEY}
  - {name: support-bot, key_env: SUPPORT_BOT_KEY}
  - {name: public-chat, key_env: PUBLIC_CHAT_KEY}
policies:
  # Proxied, but never sampled or stored.
  - name: confidential
    match: {client: hr-assistant}
    audit: {sample_rate: 0}

  # The app names its templates in the header x-spreadgate-template.
  - name: ticket-routing
    match: {client: support-bot, template: "ticket-*"}
    audit:
      sample_rate: 0.25
      reasoning: {enabled: false}
      privacy: {keep_examples: 10, example_days: 3, redact: ['ORD-\d+']}

  # Free text: what matters is harm, not format.
  - name: safety
    match: {client: public-chat}
    audit:
      budget: {calls_per_day: 4000}
      formats: {enabled: false}
      probes: {enabled: true, per_hour: 20}
