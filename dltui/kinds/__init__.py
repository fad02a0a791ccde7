"""The built-in kinds of workload. Like any plug-in, they use only the names that `dltui.workloads` exports."""
