"""What runs in the process of a trial that dltui starts itself."""
