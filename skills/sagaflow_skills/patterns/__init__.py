"""What several skills share. Import from each module: `from ..patterns.panel import panel`."""
