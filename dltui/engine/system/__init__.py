"""Reading the machine, its processes and its GPUs."""
