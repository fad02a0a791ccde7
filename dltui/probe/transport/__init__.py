"""Getting figures from a measured process to the engine."""
