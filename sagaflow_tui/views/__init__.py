"""What the dashboard shows and what its keys do. Nothing here imports Textual."""
