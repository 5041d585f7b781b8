"""The local engine: transformers models, for the server and for offline runs alike."""
