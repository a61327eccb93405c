"""Filters that find edges, blobs and ridges, and those that smooth without crossing an edge."""
