"""A small likeness of a batch, made only when a viewer asks for one.

It is made in the job's thread, before the job gets the batch, and holds copies alone. Values are read through the
job's own numpy, which starts no threads, and which neither torch's modes nor its compiler can see.
"""
