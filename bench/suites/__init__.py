"""One module for each group of targets. Each has `run(bench: Bench) -> None`.

A module with `DEFAULT = False` runs only when it is named.
"""
