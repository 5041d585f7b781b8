- role: system
  content: Send each support ticket to billing, shipping, account or technical. Reply with one word.
- role: user
  content: |
    Channel: {channel}
    Ticket: {text}
- role: assistant
  content: "{team}"
