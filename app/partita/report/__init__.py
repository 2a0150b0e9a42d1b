"""The report of a stored study: tables, figures and statistics on one self-contained page.

Each section is a function from `StudyResults` to the figures, tables and paragraphs that it shows.
"""

lazy from partita.report.page import Report

__all__ = ["Report"]
