"""Language models behind one interface: remote endpoints and the local engine."""
