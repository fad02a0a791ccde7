"""What /proc alone shows of a loader with workers. Nothing here traces, signals or writes to the job.

Torch writes to a pipe once for each batch that it asks a worker for. Linux counts those writes, which gives the rate.
The job is starved if the trainer waits on an empty pipe, or if requests pile up in a worker's pipe.
"""
