"""From what the user types, or picks, to a kind of workload and a place."""
