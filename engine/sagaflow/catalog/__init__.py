"""Finds skills, freezes their code for a run, and checks their arguments."""
