"""Skeletons, by deleting simple points in subfields (Bertrand and Aktouf 1995).

Each round marks the pixels on the border that are not the ends of lines (Németh et al. 2010), and
then deletes those that are simple, one parity of the coordinates at a time. No two pixels of one
parity touch, so the order among them cannot matter.
"""
