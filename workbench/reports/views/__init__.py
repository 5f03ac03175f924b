"""A report as text, HTML, Markdown, CSV and JUnit XML."""
