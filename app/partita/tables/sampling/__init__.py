"""Draws a training sample from a table that is larger than memory. See docs/large-tables.md.

    row_hashes   hashes the content of each row, and estimates how often it is repeated
    reservoir    keeps the distinct rows with the lowest keys
    rare_rows    finds the rows of rare categories and of outlier groups
    sampler      makes the two passes over the table
    loading      decides whether to sample, and returns the table

Each decision is a function of the set of rows, so neither their order nor their files matter.
"""
