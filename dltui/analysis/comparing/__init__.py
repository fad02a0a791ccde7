"""What a run's work has cost, part by part, and which parts differ between two runs."""
