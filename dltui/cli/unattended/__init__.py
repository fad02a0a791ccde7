"""What `dltui run` does for a job that nobody watches: it ends it in time, and writes lines into its log."""
