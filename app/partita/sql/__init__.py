"""Exports a model as one SELECT statement, by distilling it into rules or linear scores."""
