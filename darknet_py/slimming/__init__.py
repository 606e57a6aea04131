"""`slim`: removes the channels that a trained net needs least, and fine-tunes the rest.

`job` runs the whole. Each round of `pruning` asks `coupling` which channels must go together, `importance` what they
are worth and `stopwatch` what they cost. Then `choosing` picks some, `refitting` hands their work to the others, and
`cutting` removes them.
"""
