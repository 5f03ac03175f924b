"""A report as text, HTML, Markdown, CSV and JUnit XML.

A new file format is a module here with a function from `ReportData` to text, and a line in `saving.RENDERERS`.
"""
