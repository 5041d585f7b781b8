"""The main job on a real local model and model-written traffic."""
