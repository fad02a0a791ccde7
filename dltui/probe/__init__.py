"""What runs inside a measured process. Standard library only; it drops figures rather than wait.

A job that looks for the probe can find these traces:

- Its environment has `DLTUI_WATCH`, and one more folder in `PYTHONPATH`.
- Each process that uses a loader has one more socket, and one more thread, which `threading` does not list.
- Under the dashboard, each Python process has another such thread, a descriptor and an `atexit` handler for the relay.
- With `--report-to`, each process with a run of that tracker has such a thread and handler too, and at times a socket.
- `gc.callbacks` has one more entry, and `sys.getswitchinterval()` is short just before each stack sample.
  It stays short for a minute after the job has locked the probe's thread out of the GIL.
  An interval that the job sets after the first sample is left alone.
- A stack sample holds the job's frames for a moment, so an object may be freed that much later.
- The storages of a few batches' tensors have a weak reference for a moment.
- While one of the few traced samples loads, `sys.gettrace()` and `sys.getprofile()` give the probe's hooks.
  With `--gpu-events`, the second does so too in a few steps, from the loader to the model.
- On Python 3.10, a traceback may have a line for a hook.
- A DataLoader's iterator has attributes that start with `_dltui`, and `inspect` finds no source for the hooked methods.
- Once torch is imported, `socket.getaddrinfo` and the closing of a Python socket each pass through a hook.
- `dltui.watch` returns a stand-in, which `type()`, `is`, `torch.compile` and compiled code can tell from the iterable.
  An array, or a list or dictionary of DataLoaders, is returned as it is.
"""
