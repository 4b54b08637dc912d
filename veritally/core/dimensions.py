"""The dimensions by which spend is filtered, matched by rules, reclassified and reported.

Where their order is hashed or stored, as in a position's key and a `committed` list, it stays spelled out there.
"""

DIMENSIONS = ("agent", "principal", "model", "provider")
