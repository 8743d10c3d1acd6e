"""The routes by which a result finds its user: the Claude Code hook and desktop notifications."""
