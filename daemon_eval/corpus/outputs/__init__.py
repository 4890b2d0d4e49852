"""Texts that were generated elsewhere, as `score` reads them.

`reading` turns a file into one `Outputs` for each system, by the columns that `columns` finds.
`cleaning` then leaves only the answer in each text: it removes `padding`, the `echo` of the
prompt, and any reasoning.
"""
