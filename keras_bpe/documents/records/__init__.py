"""Reads one document from each record of a file. There is a module for each family of formats."""
