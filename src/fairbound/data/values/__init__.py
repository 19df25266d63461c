"""What a cell means, in a file or in a frame: numbers, dates and categories."""
