"""What skills are written against. Nothing here imports Temporal, so loading a skill stays quick."""
