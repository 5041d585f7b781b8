"""One module per command, each with a `run` function. Heavy imports go inside it, to keep `--help` quick."""
