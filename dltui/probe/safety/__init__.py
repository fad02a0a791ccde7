"""What keeps the job from noticing the probe."""
