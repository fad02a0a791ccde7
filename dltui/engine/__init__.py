"""The detached process that owns trials, samples the system and writes the session."""
