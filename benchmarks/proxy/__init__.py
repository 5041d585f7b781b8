"""What the proxy costs, beside LiteLLM, Portkey's gateway and nginx."""
