"""The ways to reach a model: `api` for the Anthropic SDK, `claude` for the user's own binary."""
