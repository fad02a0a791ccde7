"""Recording what surrounds a run, so that two sessions can say what differed.

`watch` runs in the engine, and touches no storage. All else runs in the surveyor, a process that may hang unharmed.
"""
