"""One file for each kind of problem that a rank can find by itself. Each has `check(case) -> Outcome`."""
