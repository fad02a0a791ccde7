"""In a command that is held at its loader: finding what is wrong with the data, by watching it and by trying things.

`examiner` runs each file of `kinds` on one `Case`. What takes all ranks together is judged in `analysis/checking`.
"""
