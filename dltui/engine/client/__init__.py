"""What commands and the dashboard use to start an engine and talk to it."""
