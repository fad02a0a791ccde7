"""What /proc alone shows of a loader with workers. Nothing here traces, signals or writes to the job."""
