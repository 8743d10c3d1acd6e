"""The tabs, the inspector and the controls of one run."""
