"""The hashes that the specification publishes for its examples."""

ADJUSTMENT_HASH = "841b7928d56fcdc18fb376339343cbf51feaa99cef829b11340e461ea3ade19e"

ENTRY_HASH = "73f302527736debdc01b836ca9f65e85c0bb2f717d8b6b854374fee262f77530"
