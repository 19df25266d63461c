"""The trusted core: the split, lowering, the plan, bounds and walks. It imports numpy and scipy."""
