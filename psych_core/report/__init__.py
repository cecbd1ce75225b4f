"""`report.html`: its page, and the sections that both methods share."""
