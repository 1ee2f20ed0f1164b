"""What a run does about its results: digests to Slack, email and webhooks, and adding cases to a dataset."""
