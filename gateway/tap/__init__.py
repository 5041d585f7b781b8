"""Where live traffic meets the audit. Nothing here makes a request wait."""
