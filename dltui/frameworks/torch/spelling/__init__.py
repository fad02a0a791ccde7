"""How the user would type a loader's settings, found by following each value back through the job's code."""
