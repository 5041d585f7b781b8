"""The live audit: from a sampled exchange to a finding."""
