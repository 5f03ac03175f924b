"""Reports, in three tiers. Each imports only those below it.

On top is `Report` (report.py), with saving, loading, merging and comparing. In the middle are the renderers: views/ and
the JSON of archive.py. At the bottom are the records (result.py and data.py), and what sums them up.
"""
