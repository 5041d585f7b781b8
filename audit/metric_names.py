"""What the proxies' metrics and the audit's have in common."""

PREFIX = "spreadgate_"
# Callers choose model names, so only this many become values of the `model` label.
MAX_MODELS = 200
# The value that stands for all those past a label's cap.
OTHER = "other"

Labels = tuple[str, ...]
