"""What is measured: templates, formats, answers, statistics, and the live and offline audits."""
