"""LeRobot datasets, local or streamed."""
