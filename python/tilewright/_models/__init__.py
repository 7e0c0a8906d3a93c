"""Turns a model into programs, whichever framework it comes from. See docs/models.md.

    importer ─► graph of statements ─► regions ─► layouts ─► a program for each region

An importer spells each node with the functions of `elementwise`, `views`, `reductions`, `products`,
`gathers` and `indexed`. Together they are the one table that all frameworks share.
"""
