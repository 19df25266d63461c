"""The constraint language: text is parsed to a tree, then resolved against the data's names."""
