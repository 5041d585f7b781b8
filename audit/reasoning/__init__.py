"""Whether asking a model to reason makes its replies more harmful: live, on probes and offline."""
