"""Evidence for a reviewer: a report in one HTML file, and a tree as rules or as a picture."""
