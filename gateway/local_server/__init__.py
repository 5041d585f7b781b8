"""One local model behind OpenAI's API, in a process of its own."""
