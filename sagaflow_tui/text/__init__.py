"""Styled lines of text, and the ways to make them. Nothing here needs a terminal."""
